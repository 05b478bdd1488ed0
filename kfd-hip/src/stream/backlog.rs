//! The thread that works off a stream's backlog, and ends with it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use super::{State, Stream};
use crate::error::{Result, log, unpoisoned};
use crate::sys::*;
use crate::thread::THREAD;
use crate::work::Work;

impl Stream {
    pub(super) fn start_backlog(self: &Arc<Self>, state: &mut State, first: Work) -> Result {
        let stream = self.clone();
        let builder = thread::Builder::new().name("kfd-hip-stream".into());
        builder.spawn(move || stream.work_off()).map_err(|error| {
            log(format_args!("cannot start a thread for a stream: {error}"));
            hipErrorOutOfMemory
        })?;
        state.backlog = Some([first].into());
        unpoisoned(self.all.with_backlog.lock()).insert(self.id, self.clone());
        Ok(())
    }

    fn work_off(&self) {
        THREAD.with(|thread| {
            thread.device.set(self.gpu.ordinal);
            thread.runs_host_functions.set(true);
        });
        while let Some(work) = self.next() {
            let done = catch_unwind(AssertUnwindSafe(|| self.perform(&work)));
            if let Err(error) = done.unwrap_or(Err(hipErrorUnknown)) {
                self.lock().failure.get_or_insert(error);
            }
        }
    }

    fn next(&self) -> Option<Work> {
        let mut state = self.lock();
        let work = state.backlog.as_mut()?.pop_front();
        if work.is_none() {
            state.backlog = None;
            unpoisoned(self.all.with_backlog.lock()).remove(&self.id);
        }
        work
    }

    /// It holds no lock while it waits, or while the program's code runs.
    fn perform(&self, work: &Work) -> Result {
        match work {
            Work::Host(function) => {
                let fence = self.fence(&self.lock());
                let waited = |fence: Option<kfd::Fence>| fence.map_or(Ok(()), |it| it.wait());
                function(fence.and_then(|it| waited(it).map_err(|error| self.gpu.fail(error))))
            }
            Work::Wait(mark) => mark.fence().and_then(|_| self.send(&mut self.lock(), work)),
            _ => self.send(&mut self.lock(), work),
        }
    }
}
