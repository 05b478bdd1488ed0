//! Opening a GPU and asking about it.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use kfd::Context;

use crate::fence::duration;
use crate::handles::{Handle, create, handle};
use crate::pointers::{give, output, required, text};
use crate::status::{Failure, KFD_ERROR_UNSUPPORTED, Result, guard, invalid, kfd_status};

/// A GPU.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_device {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_device => Gpu);

pub(crate) struct Gpu {
    pub(crate) device: kfd::Device,
    #[cfg(feature = "software-gpu")]
    sim: Option<std::sync::Arc<kfd_sim::Sim>>,
}

impl Gpu {
    fn real(index: u32) -> Result<Self> {
        Ok(Self {
            device: Context::open()?.device(index as usize)?,
            #[cfg(feature = "software-gpu")]
            sim: None,
        })
    }

    #[cfg(feature = "software-gpu")]
    fn software(target: &str, checks: u32) -> Result<Self> {
        use kfd_sim::Check;
        let target = target.parse::<kfd::Target>().map_err(|error| invalid(error.to_string()))?;
        let mut builder =
            kfd_sim::Sim::builder().gpu(target).strict(true).without_check(Check::All);
        for (bit, check) in [
            (KFD_CHECK_MEMORY, Check::Memory),
            (KFD_CHECK_INIT, Check::Init),
            (KFD_CHECK_RACES, Check::Races),
            (KFD_CHECK_WAITS, Check::Waits),
        ] {
            if checks & bit != 0 {
                builder = builder.check(check);
            }
        }
        let sim =
            builder.build().map_err(|error| Failure(KFD_ERROR_UNSUPPORTED, error.to_string()))?;
        Ok(Self { device: Context::with_os(sim.clone())?.device(0)?, sim: Some(sim) })
    }

    #[cfg(not(feature = "software-gpu"))]
    fn software(_target: &str, _checks: u32) -> Result<Self> {
        let message = "this build has no software GPU; turn on the `software-gpu` feature";
        Err(Failure(KFD_ERROR_UNSUPPORTED, message.into()))
    }

    fn problems(&self) -> String {
        #[cfg(feature = "software-gpu")]
        if let Some(sim) = &self.sim {
            return sim.problems().iter().map(|report| format!("{report}\n")).collect();
        }
        self.device.fault().map(|fault| format!("{fault}\n")).unwrap_or_default()
    }

    fn problems_as_json(&self) -> Result<String> {
        #[cfg(feature = "software-gpu")]
        if let Some(sim) = &self.sim {
            return serde_json::to_string(&sim.problems())
                .map_err(|error| Failure(crate::KFD_ERROR_INTERNAL, error.to_string()));
        }
        let message = "only a software GPU has reports in JSON; ask for KFD_DEVICE_PROBLEMS";
        Err(Failure(KFD_ERROR_UNSUPPORTED, message.into()))
    }
}

/// For `kfd_device_number`: its compute units.
pub const KFD_DEVICE_COMPUTE_UNITS: u32 = 1;
/// For `kfd_device_number`: bytes of VRAM in all.
pub const KFD_DEVICE_VRAM_BYTES: u32 = 2;
/// For `kfd_device_number`: bytes of VRAM that could still be allocated.
pub const KFD_DEVICE_FREE_BYTES: u32 = 3;
/// For `kfd_device_number`: 1 if its atomics work on system memory, and 0 if its link lacks them.
pub const KFD_DEVICE_HOST_ATOMICS: u32 = 4;
/// For `kfd_device_number`: ticks of its timestamps in a second.
pub const KFD_DEVICE_TIMESTAMP_HZ: u32 = 5;
/// For `kfd_device_text`: the processor, as `-mcpu` names it.
pub const KFD_DEVICE_TARGET: u32 = 101;
/// For `kfd_device_text`: the fault that stopped a real GPU, or each report of a software GPU.
pub const KFD_DEVICE_PROBLEMS: u32 = 102;
/// For `kfd_device_text`: a software GPU's reports as a JSON array, as `kfd launch --findings` has them.
pub const KFD_DEVICE_PROBLEMS_JSON: u32 = 103;

/// Finds accesses outside a buffer, LDS or the stack, after a free, or against `KFD_READ`.
pub const KFD_CHECK_MEMORY: u32 = 1;
/// Finds uses of bytes that were never written. New buffers are zeroed, which counts as written.
pub const KFD_CHECK_INIT: u32 = 2;
/// Finds conflicting accesses that nothing orders.
pub const KFD_CHECK_RACES: u32 = 4;
/// Finds uses of a register before the wait for its load.
pub const KFD_CHECK_WAITS: u32 = 8;
/// Those four.
pub const KFD_CHECK_ALL: u32 = 15;

/// Counts the real GPUs that are usable. With none, `out` is 0 and the error says why.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_device_count(out: Option<&mut MaybeUninit<u32>>) -> kfd_status {
    guard(|| {
        let out = required(out, "out")?.write(0);
        *out = Context::open()?.device_count() as u32;
        Ok(())
    })
}

/// Opens a real GPU, numbered as by `kfd info`. It never falls back to the software GPU.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_device_open(
    index: u32,
    out: Option<&mut MaybeUninit<kfd_device>>,
) -> kfd_status {
    create(out, || Gpu::real(index))
}

/// Makes a software GPU of a target such as "gfx1100", with `KFD_CHECK_MEMORY`. Each is a machine
/// of its own, whose objects do not mix with another's. A hazard or a check's finding stops it:
/// waits then give `KFD_ERROR_FAULT`, with the report in `kfd_last_error`.
///
/// # Safety
///
/// `target` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_device_open_software(
    target: *const c_char,
    out: Option<&mut MaybeUninit<kfd_device>>,
) -> kfd_status {
    // SAFETY: the caller's promise.
    unsafe { kfd_device_open_checked(target, KFD_CHECK_MEMORY, out) }
}

/// As `kfd_device_open_software`, with exactly the checks whose `KFD_CHECK_` bits are set.
///
/// # Safety
///
/// `target` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_device_open_checked(
    target: *const c_char,
    checks: u32,
    out: Option<&mut MaybeUninit<kfd_device>>,
) -> kfd_status {
    create(out, || {
        if checks & !KFD_CHECK_ALL != 0 {
            return Err(invalid(format!(
                "`checks` of {checks:#x} has bits that are no KFD_CHECK_"
            )));
        }
        // SAFETY: the caller's promise.
        Gpu::software(unsafe { text(target, "target") }?, checks)
    })
}

/// Gives the figure that `key`, a `KFD_DEVICE_` constant, names.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_device_number(
    device: kfd_device,
    key: u32,
    out: Option<&mut MaybeUninit<u64>>,
) -> kfd_status {
    guard(|| {
        let (device, out) = (&device.get()?.device, required(out, "out")?);
        out.write(match key {
            KFD_DEVICE_COMPUTE_UNITS => device.node().compute_units().into(),
            KFD_DEVICE_VRAM_BYTES => device.node().vram_bytes(),
            KFD_DEVICE_FREE_BYTES => device.available_memory()?,
            KFD_DEVICE_HOST_ATOMICS => device.has_host_atomics().into(),
            KFD_DEVICE_TIMESTAMP_HZ => device.info()?.counter_hz(),
            _ => return Err(invalid(format!("{key} is not the key of a device's number"))),
        });
        Ok(())
    })
}

/// Gives the text that `key`, a `KFD_DEVICE_` constant, names. As with snprintf, it is cut to fit
/// and terminated, and `length`, which may be null, gets its whole length.
///
/// # Safety
///
/// `text` has room for `capacity` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_device_text(
    device: kfd_device,
    key: u32,
    text: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> kfd_status {
    guard(|| {
        let gpu = device.get()?;
        let whole = match key {
            KFD_DEVICE_TARGET => gpu.device.target().to_string(),
            KFD_DEVICE_PROBLEMS => gpu.problems(),
            KFD_DEVICE_PROBLEMS_JSON => gpu.problems_as_json()?,
            _ => return Err(invalid(format!("{key} is not the key of a device's text"))),
        };
        // SAFETY: the caller's promise.
        let room = unsafe { output(text.cast(), capacity.min(whole.len() + 1), "text") }?;
        let kept = room.len().saturating_sub(1);
        room[..kept].copy_from_slice(&whole.as_bytes()[..kept]);
        give(length, whole.len())
    })
}

/// Limits each wait of reading and writing buffers, of releasing registered ones, and of submitting
/// to and releasing the queues made from now on. The default is `KFD_FOREVER`.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_device_set_timeout(device: kfd_device, nanoseconds: u64) -> kfd_status {
    guard(|| device.get().map(|gpu| gpu.device.set_timeout(duration(nanoseconds))))
}
