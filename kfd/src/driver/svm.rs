//! The attributes of shared virtual memory.

use kfd_abi::GpuAddr;
use kfd_abi::ioctl::kfd_ioctl_svm_attribute;

use super::Driver;
use super::connection::{Connection, PAGE};
use crate::error::{Result, error};

/// Whole pages of this process that GPUs may be given access to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SvmPages {
    first: GpuAddr,
    bytes: u64,
}

impl SvmPages {
    /// The pages that hold `bytes` from `start`.
    ///
    /// # Safety
    ///
    /// They stay mapped while the result is used, and GPUs may be given access to them.
    pub(crate) unsafe fn new(driver: &Driver, start: usize, bytes: usize) -> Result<Self> {
        if !driver.gpus.iter().any(|gpu| gpu.node.has_svm()) {
            return Err(error!(Unsupported, "the driver offers no SVM here; use Device::register"));
        }
        let (first, end) = (start - start % PAGE, (start + bytes.max(1)).next_multiple_of(PAGE));
        driver.gpus[0].addresses.check(first as u64, end - first)?;
        Ok(Self { first: GpuAddr::new(first as u64), bytes: (end - first) as u64 })
    }

    pub(crate) fn set(self, connection: &Connection, type_: u32, value: u32) -> Result<()> {
        connection.check()?;
        let attributes = [kfd_ioctl_svm_attribute { type_, value }];
        // SAFETY: `new`'s contract.
        Ok(unsafe { connection.kfd().set_svm_attributes(self.first, self.bytes, &attributes) }?)
    }

    pub(crate) fn get(
        self,
        connection: &Connection,
        type_: u32,
        value: u32,
    ) -> Result<kfd_ioctl_svm_attribute> {
        connection.check()?;
        let mut attributes = [kfd_ioctl_svm_attribute { type_, value }];
        connection.kfd().svm_attributes(self.first, self.bytes, &mut attributes)?;
        Ok(attributes[0])
    }
}
