use std::sync::{Arc, Barrier};
use std::thread;

use kfd_hal::StateSlot;

#[test]
fn the_current_value_is_dropped_with_the_slot_and_a_replaced_one_never() {
    let (old, new) = (Arc::new(()), Arc::new(()));
    let slot = StateSlot::new();
    let first = slot.replace(None, Box::new(old.clone())).unwrap();
    slot.replace(Some(first), Box::new(new.clone())).unwrap();
    assert!(slot.replace(Some(first), Box::new(new.clone())).is_err());
    drop(slot);
    assert_eq!((Arc::strong_count(&old), Arc::strong_count(&new)), (2, 1));
}

#[test]
fn of_racing_threads_exactly_one_installs_its_value() {
    for _ in 0..50 {
        let (slot, start) = (&StateSlot::new(), &Barrier::new(4));
        let winners: Vec<u32> = thread::scope(|scope| {
            let racers = [0_u32, 1, 2, 3].map(|racer| {
                scope.spawn(move || {
                    start.wait();
                    slot.replace(None, Box::new(racer)).is_ok().then_some(racer)
                })
            });
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(winners, [*slot.get().unwrap().downcast_ref::<u32>().unwrap()]);
    }
}
