//! A timestamp before each command of a batch that is made while a timeline is being recorded.
//!
//! Every replay writes the same words, so the queue then moves them to a place of that replay's own.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::recording::Recording;
use crate::error::Result;
use crate::memory::region::Region;
use crate::profile::log::{Activity, STAMP_BYTES, new_stamps};
use crate::submit::channel::Channel;
use crate::submit::{activities, commands};

const CHUNK_STAMPS: usize = 4096;

#[derive(Default)]
pub(crate) struct BatchStamps {
    activities: Arc<Vec<Activity>>,
    chunks: Vec<Region>,
    pub(crate) label: Option<String>,
}

impl Recording {
    /// Comes before the command that is to be [noted](Self::note).
    pub(super) fn stamp(&mut self) -> Result<()> {
        let Some(stamps) = &mut self.stamps else { return Ok(()) };
        let index = stamps.activities.len();
        if stamps.chunks.len() == index / CHUNK_STAMPS {
            stamps.chunks.push(new_stamps(&self.queue.gpu, CHUNK_STAMPS)?);
        }
        let chunk = stamps.chunks[index / CHUNK_STAMPS].clone();
        commands::timestamp(self, &chunk, index % CHUNK_STAMPS)
    }

    pub(super) fn note(&mut self, activity: impl FnOnce() -> Activity) {
        if let Some(stamps) = &mut self.stamps {
            Arc::make_mut(&mut stamps.activities).push(activity().labelled(stamps.label.take()));
        }
    }

    /// [`Self::replay`], on a channel that may be being recorded.
    #[cold]
    pub(crate) fn replay_recorded(&mut self, channel: &mut Channel) -> Result<u64> {
        channel.ready()?;
        if !channel.is_recorded() || self.stamps.as_ref().is_none_or(|it| it.activities.is_empty())
        {
            return channel.described(|| Some(activities::batch()), |it| self.replay(it));
        }
        channel.described(
            || None,
            |channel| {
                self.replay(channel)?;
                // The batch is on its way, so a failure here only leaves it out of the timeline.
                let _ = self.stamps.as_ref().map(|stamps| stamps.collect(channel));
                Ok(channel.last())
            },
        )
    }
}

impl BatchStamps {
    fn collect(&self, channel: &mut Channel) -> Result<()> {
        let count = self.activities.len();
        let all = new_stamps(&channel.user.gpu, count + 1)?;
        commands::timestamp(channel, &all, count)?;
        for (chunk, first) in self.chunks.iter().zip((0..count).step_by(CHUNK_STAMPS)) {
            let used = chunk.slice(..CHUNK_STAMPS.min(count - first), STAMP_BYTES)?;
            let to = all.slice(first..count.min(first + CHUNK_STAMPS), STAMP_BYTES)?;
            commands::copy(channel, &to, &used, 1)?;
            // The next replay may skip some of the commands.
            commands::fill(channel, &used, &[0])?;
        }
        channel.log(self.activities.clone(), all);
        Ok(())
    }
}
