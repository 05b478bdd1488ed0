//! The part of a batch that its buffers' use records refer to.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::timeline::Timeline;
use crate::lock::Mutex;
use crate::primitives::{AtomicBool, AtomicU64, Os};
use crate::rank::Rank;

/// What the batch has yet to learn about the other users of its memory.
#[derive(Default)]
pub(super) struct News {
    /// A timeline, and the batch's index for some memory that it uses.
    pub(super) users: Vec<(Arc<Timeline>, u32)>,
    /// Some of the memory may have been lost.
    pub(super) loss: bool,
}

pub(crate) struct BatchRecord {
    /// Tells batches apart, for good.
    pub(super) id: u64,
    pub(super) timeline: Arc<Timeline>,
    /// The latest replay: one mark that stands for all of the batch's memory.
    pub(super) latest: AtomicU64,
    has_news: AtomicBool,
    news: Mutex<News>,
}

impl BatchRecord {
    pub(super) fn new(id: u64, timeline: Arc<Timeline>) -> Self {
        let news = Mutex::new(Rank::BatchRecord, News::default());
        Self { id, timeline, latest: AtomicU64::new(0), has_news: AtomicBool::new(false), news }
    }

    /// `user` may use the memory that the batch knows as `index`.
    pub(super) fn tell_of_user(&self, os: &dyn Os, user: &Arc<Timeline>, index: u32) {
        if user.key() == self.timeline.key() {
            return;
        }
        let News { users, loss } = &mut *self.news.lock(os);
        // A batch that is never replayed must not collect every queue that there ever was.
        if users.len() == users.capacity() {
            let gone = users.extract_if(.., |(user, _)| user.is_retired());
            gone.for_each(|(user, _)| *loss |= user.is_broken());
            users.sort_unstable_by_key(|(user, index)| (user.key(), *index));
            users.dedup_by_key(|(user, index)| (user.key(), *index));
            users.reserve(users.len());
        }
        users.push((user.clone(), index));
        self.has_news.store(true, Release);
    }

    pub(super) fn tell_of_loss(&self, os: &dyn Os) {
        let mut news = self.news.lock(os);
        news.loss = true;
        self.has_news.store(true, Release);
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.has_news.load(Acquire)
    }

    pub(super) fn take_news(&self, os: &dyn Os) -> News {
        let mut news = self.news.lock(os);
        self.has_news.store(false, Release);
        core::mem::take(&mut *news)
    }
}
