//! Kernels that fail on purpose.

use anyhow::{Context, Result, bail, ensure};
use kfd::{Fault, FaultKind, GpuAddr, Grid};
use memmap2::MmapMut;

use super::kernels;
use crate::selftest::rig::{Rig, require, run};
use crate::selftest::worker::step;

fn fault_of(outcome: Result<()>) -> Result<Fault> {
    let Err(error) = outcome else { bail!("the kernel finished, and no fault was reported") };
    error.downcast_ref().and_then(kfd::Error::fault).cloned().ok_or(error)
}

fn abort(rig: &Rig) -> Result<Fault> {
    let kernel = rig.kernel("trap")?;
    // SAFETY: the kernel touches no memory.
    let fault = fault_of(unsafe { run(&mut rig.queue()?, &kernel, Grid::new(1, 1), ()) })?;
    match fault.kind {
        FaultKind::Abort => Ok(fault),
        _ => Err(kfd::Error::from(fault)).context("expected an abort"),
    }
}

pub(super) fn trap(rig: &Rig) -> Result<()> {
    abort(rig)?;
    kernels::dispatch(rig).context("on a new queue, after the trap")
}

pub(super) fn trap_handler(rig: &Rig) -> Result<()> {
    let fault = abort(rig)?;
    let function = fault.location.as_ref().and_then(|location| location.function.as_deref());
    require(
        fault.location.is_some() || !rig.device().node().target_properties().set_priv,
        "this GPU's waves run privileged, and report an abort without the handler",
    )?;
    ensure!(function == Some("trap"), "the handler did not name the kernel: {fault}");
    Ok(())
}

pub(super) fn memory_fault(rig: &Rig) -> Result<()> {
    let (kernel, mut queue) = (rig.kernel("pattern")?, rig.queue()?);
    step("reserving an address");
    // A page that the GPU was never given. With no write access, XNACK cannot map it in either.
    let page = MmapMut::map_anon(1)?.make_read_only()?;
    let wild = GpuAddr::new(page.as_ptr() as u64);
    // SAFETY: the one write is to a page that holds nothing, and it faults.
    let outcome = unsafe { run(&mut queue, &kernel, Grid::new(1, 1), (wild, GpuAddr::NULL, 1u32)) };
    let fault = fault_of(outcome)?;
    match fault.kind {
        FaultKind::Memory { address, .. } if address == wild => Ok(()),
        _ => Err(kfd::Error::from(fault)).context(format!("expected a memory fault at {wild}")),
    }
}
