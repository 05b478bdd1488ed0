//! Registered memory is the caller's, so unlike all else it cannot be kept alive for slices and
//! batches. They share a loan instead, and are refused once that has ended.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};

use crate::status::{Failure, KFD_ERROR_HANDLE, Result, lock_anyway};

#[derive(Default)]
struct State {
    has_ended: bool,
    calls: usize,
}

#[derive(Default)]
pub(crate) struct Loan {
    state: Mutex<State>,
    call_returned: Condvar,
}

impl Loan {
    /// Refuses later calls, and waits for those under way.
    pub(crate) fn end(&self) {
        let mut state = lock_anyway(&self.state);
        state.has_ended = true;
        drop(self.call_returned.wait_while(state, |state| state.calls != 0));
    }
}

/// The loans that one call uses, each with the kernel's parameter that it fills, if any. None of
/// them ends before this is dropped.
#[derive(Default)]
pub(crate) struct Borrowed(Vec<(Arc<Loan>, Option<usize>)>);

impl Borrowed {
    pub(crate) fn add(&mut self, loan: &Arc<Loan>, parameter: Option<usize>) -> Result {
        let mut state = lock_anyway(&loan.state);
        if state.has_ended {
            let message = "it uses registered memory whose kfd_buffer was released";
            return Err(Failure(KFD_ERROR_HANDLE, message.into()));
        }
        state.calls += 1;
        self.0.push((loan.clone(), parameter));
        Ok(())
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        for (loan, _) in &self.0 {
            lock_anyway(&loan.state).calls -= 1;
            loan.call_returned.notify_all();
        }
    }
}

/// The loans that a batch uses.
#[derive(Default)]
pub(crate) struct Recorded {
    /// By address, with the number of uses, so that a replay visits each once.
    loans: BTreeMap<usize, (Arc<Loan>, usize)>,
    /// The loan in each parameter of each launch, as an update may replace it.
    parameters: BTreeMap<(usize, usize), usize>,
}

impl Recorded {
    /// Notes the loans of a command, which has a number if it is a launch.
    pub(crate) fn keep(&mut self, borrowed: &Borrowed, launch: Option<usize>) {
        for (loan, parameter) in &borrowed.0 {
            let key = Arc::as_ptr(loan).addr();
            self.loans.entry(key).or_insert_with(|| (loan.clone(), 0)).1 += 1;
            self.parameters.extend(launch.zip(*parameter).map(|place| (place, key)));
        }
    }

    pub(crate) fn forget(&mut self, launch: usize, parameter: usize) {
        if let Some(key) = self.parameters.remove(&(launch, parameter))
            && let Some((_, uses)) = self.loans.get_mut(&key)
        {
            *uses -= 1;
            if *uses == 0 {
                self.loans.remove(&key);
            }
        }
    }

    pub(crate) fn borrow(&self) -> Result<Borrowed> {
        let mut borrowed = Borrowed::default();
        self.loans.values().try_for_each(|(loan, _)| borrowed.add(loan, None))?;
        Ok(borrowed)
    }
}
