//! Commands for the security processor (PSP), which loads the other engines' firmware.
//!
//! A driver copies a [`Command`] into its command buffer and a [`frame`] into the ring, advances the
//! ring's write pointer, waits for the fence, and reads the [`Response`] from the command buffer.
//! Addresses are those of VMID 0.

use kfd_abi::GpuAddr;

use crate::member::Record;
use crate::sys::psp::{self as sys, psp_gfx_cmd_resp as buffer, psp_gfx_rb_frame, psp_gfx_resp};
use crate::{Member, PAGE_BYTES};

/// Bytes of a command, with the room for its response.
pub const COMMAND_BYTES: usize = buffer::SIZE;
/// Bytes of a frame. The ring's write pointer counts dwords.
pub const FRAME_BYTES: usize = psp_gfx_rb_frame::SIZE;

/// An address that the security processor would not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} must lie at a multiple of {alignment} bytes, and not at {address:#x}")]
#[non_exhaustive]
pub struct Misaligned {
    /// What the address is of.
    pub what: &'static str,
    /// The address.
    pub address: u64,
    /// What it must be a multiple of.
    pub alignment: u64,
}

/// The contents of the command buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command([u8; COMMAND_BYTES]);

impl Command {
    /// A command with this `GFX_CMD_ID_` and no arguments, such as `AUTOLOAD_RLC` or `DESTROY_TMR`.
    pub fn new(id: u32) -> Self {
        let mut bytes = [0; COMMAND_BYTES];
        buffer::cmd_id.set(&mut bytes, id);
        Self(bytes)
    }

    /// Loads the table of contents. The response says how large the trusted memory must be.
    ///
    /// # Errors
    ///
    /// If the table does not start a page.
    pub fn load_toc(address: GpuAddr, bytes: u32) -> Result<Self, Misaligned> {
        use sys::psp_gfx_cmd_load_toc as toc;
        let address = aligned("the table of contents", address.get(), PAGE_BYTES)?;
        Ok(Self::new(sys::GFX_CMD_ID_LOAD_TOC)
            .with_address([toc::toc_phy_addr_lo, toc::toc_phy_addr_hi], address)
            .with(toc::toc_size, bytes))
    }

    /// Hands over the trusted memory region (TMR), where loaded firmware is kept. `physical` is the
    /// same memory's address as page tables would give it.
    ///
    /// # Errors
    ///
    /// If the region does not start a page. Linux aligns it to
    /// [`PSP_TMR_ALIGNMENT`](sys::PSP_TMR_ALIGNMENT).
    pub fn setup_tmr(address: GpuAddr, physical: u64, bytes: u32) -> Result<Self, Misaligned> {
        use sys::psp_gfx_cmd_setup_tmr as tmr;
        let check = |address| aligned("the trusted memory region", address, PAGE_BYTES);
        Ok(Self::new(sys::GFX_CMD_ID_SETUP_TMR)
            .with_address([tmr::buf_phy_addr_lo, tmr::buf_phy_addr_hi], check(address.get())?)
            .with_address([tmr::system_phy_addr_lo, tmr::system_phy_addr_hi], check(physical)?)
            .with(tmr::buf_size, bytes)
            .with(tmr::virt_phy_addr, 1))
    }

    /// Loads a [part of a firmware file](crate::firmware::Role::Microcode) that lies at `address`.
    ///
    /// # Errors
    ///
    /// If the part does not start a page.
    pub fn load_firmware(fw_type: u32, address: GpuAddr, bytes: u32) -> Result<Self, Misaligned> {
        use sys::psp_gfx_cmd_load_ip_fw as load;
        let address = aligned("the firmware", address.get(), PAGE_BYTES)?;
        Ok(Self::new(sys::GFX_CMD_ID_LOAD_IP_FW)
            .with_address([load::fw_phy_addr_lo, load::fw_phy_addr_hi], address)
            .with(load::fw_size, bytes)
            .with(load::fw_type, fw_type))
    }

    /// What to copy into the command buffer.
    pub fn as_bytes(&self) -> &[u8; COMMAND_BYTES] {
        &self.0
    }

    fn with(mut self, argument: Member, value: u32) -> Self {
        buffer::cmd.then(argument).set(&mut self.0, value);
        self
    }

    fn with_address(self, [low, high]: [Member; 2], address: u64) -> Self {
        self.with(low, address as u32).with(high, (address >> 32) as u32)
    }
}

/// What the security processor has answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// 0 for success.
    pub status: u32,
    /// After [`Command::load_firmware`]: where in the trusted memory the firmware now is.
    pub firmware_address: GpuAddr,
    /// After [`Command::load_toc`]: the size that the trusted memory needs.
    pub tmr_bytes: u32,
}

impl Response {
    /// From a copy of the command buffer, made once the fence has its value.
    pub fn new(command_buffer: &[u8; COMMAND_BYTES]) -> Self {
        let get = |member| Record(command_buffer).get(buffer::resp.then(member));
        Self {
            status: get(psp_gfx_resp::status),
            firmware_address: GpuAddr::from_lo_hi(
                get(psp_gfx_resp::fw_addr_lo),
                get(psp_gfx_resp::fw_addr_hi),
            ),
            tmr_bytes: get(psp_gfx_resp::tmr_size),
        }
    }
}

/// The ring's entry that runs the command at `command`, and then writes `fence_value` to `fence`.
///
/// # Errors
///
/// If the command buffer does not start a page, or the fence a dword.
pub fn frame(
    command: GpuAddr,
    fence: GpuAddr,
    fence_value: u32,
) -> Result<[u8; FRAME_BYTES], Misaligned> {
    aligned("the command buffer", command.get(), PAGE_BYTES)?;
    aligned("the fence", fence.get(), 4)?;
    let mut frame = [0; FRAME_BYTES];
    for (member, value) in [
        (psp_gfx_rb_frame::cmd_buf_addr_lo, command.lo()),
        (psp_gfx_rb_frame::cmd_buf_addr_hi, command.hi()),
        (psp_gfx_rb_frame::fence_addr_lo, fence.lo()),
        (psp_gfx_rb_frame::fence_addr_hi, fence.hi()),
        (psp_gfx_rb_frame::fence_value, fence_value),
    ] {
        member.set(&mut frame, value);
    }
    Ok(frame)
}

fn aligned(what: &'static str, address: u64, alignment: u64) -> Result<u64, Misaligned> {
    if address.is_multiple_of(alignment) {
        Ok(address)
    } else {
        Err(Misaligned { what, address, alignment })
    }
}
