//! The one order in which the runtime's locks are taken.

/// A thread takes a lock only if its rank is later than that of every lock that it holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rank {
    Startup,
    Devices,
    DeviceServices,
    TransferQueue,
    Scratch,
    QueueServices,
    Server,
    DeviceHeap,
    FaultLog,
    UseRecord,
    BatchRecord,
    Directory,
    Pools,
    Timelines,
    SignalEvents,
    HostAccess,
    Gpu,
    Pieces,
    Mappings,
    CodeMap,
    Loss,
    ServiceList,
    Recorder,
}

#[cfg(all(debug_assertions, feature = "std"))]
std::thread_local! {
    /// A bit for each rank that this thread holds.
    static HELD: core::cell::Cell<u32> = const { core::cell::Cell::new(0) };
}

/// The order is checked in debug builds with `std`, which has somewhere to keep a thread's state.
impl Rank {
    #[inline]
    #[track_caller]
    pub(crate) fn enter(self) {
        #[cfg(all(debug_assertions, feature = "std"))]
        {
            let held = HELD.get();
            assert!(held >> self as u32 == 0, "{self:?} is locked out of order, after {held:#b}");
            HELD.set(held | 1 << self as u32);
        }
    }

    #[inline]
    pub(crate) fn leave(self) {
        #[cfg(all(debug_assertions, feature = "std"))]
        HELD.set(HELD.get() & !(1 << self as u32));
    }
}

#[cfg(all(test, debug_assertions, feature = "std"))]
mod tests {
    use super::Rank;

    #[test]
    #[should_panic(expected = "Scratch is locked out of order")]
    fn an_earlier_rank_after_a_later_one_is_caught() {
        Rank::Pools.enter();
        Rank::Scratch.enter();
    }

    #[test]
    #[should_panic(expected = "UseRecord is locked out of order")]
    fn two_locks_of_one_rank_are_caught() {
        Rank::UseRecord.enter();
        Rank::UseRecord.enter();
    }
}
