//! Entries of the interrupt ring (IH).

use kfd_abi::{Generation, GpuAddr, Target, UnsupportedTarget};

use crate::member::Record;
use crate::sys::interrupt::*;
use crate::{Member, PAGE_BYTES, unlisted};

/// The ring's read and write pointers count bytes, and advance by this many.
pub const ENTRY_BYTES: usize = unlisted::INTERRUPT_BYTES;

/// One interrupt, copied out of the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub [u8; ENTRY_BYTES]);

/// What an interrupt means to a compute driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A compute or graphics queue reached a release that asked for an interrupt.
    EndOfPipe,
    /// A queue met a packet that it does not know.
    BadOpcode,
    /// A queue wrote a register that it may not.
    PrivilegedRegister,
    /// A queue sent a packet that it may not.
    PrivilegedInstruction,
    /// A wave sent a message, or had an error.
    Shader,
    /// A copy engine reached a TRAP packet.
    SdmaTrap,
    /// An access had no valid page.
    PageFault(PageFault),
    /// Anything else; see [`Entry::client`] and [`Entry::source`].
    Other,
}

/// An access that had no valid page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageFault {
    /// The start of the page.
    pub address: GpuAddr,
    /// Whether it went through the memory hub, and not GC's.
    pub in_memory_hub: bool,
    /// Whether it was a write.
    pub is_write: bool,
    /// Whether the GPU will try it again.
    pub will_retry: bool,
}

impl Entry {
    /// The block that sent it: an `_IH_CLIENTID_` constant, of `SOC15` before GFX11 and `SOC21` since.
    pub fn client(&self) -> u32 {
        self.get(SOC15_CLIENT_ID_FROM_IH_ENTRY)
    }

    /// Which of that block's interrupts it is.
    pub fn source(&self) -> u32 {
        self.get(SOC15_SOURCE_ID_FROM_IH_ENTRY)
    }

    /// The queue, as the client numbers them.
    pub fn ring(&self) -> u32 {
        self.get(SOC15_RING_ID_FROM_IH_ENTRY)
    }

    /// The address space.
    pub fn vmid(&self) -> u32 {
        self.get(SOC15_VMID_FROM_IH_ENTRY)
    }

    /// The process that the driver has tied to the VMID.
    pub fn pasid(&self) -> u32 {
        self.get(SOC15_PASID_FROM_IH_ENTRY)
    }

    /// The chiplet, on a GPU that has several.
    pub fn node(&self) -> u32 {
        self.get(SOC15_NODEID_FROM_IH_ENTRY)
    }

    /// When it was sent, in 48 bits of the GPU's clock.
    pub fn timestamp(&self) -> u64 {
        self.join(unlisted::TIMESTAMP)
    }

    /// The source's own data. For a release or a TRAP, the first is the packet's context id.
    pub fn data(&self) -> [u32; 4] {
        [
            SOC15_CONTEXT_ID0_FROM_IH_ENTRY,
            SOC15_CONTEXT_ID1_FROM_IH_ENTRY,
            SOC15_CONTEXT_ID2_FROM_IH_ENTRY,
            SOC15_CONTEXT_ID3_FROM_IH_ENTRY,
        ]
        .map(|member| self.get(member))
    }

    /// What it means on `target`.
    ///
    /// # Errors
    ///
    /// If the target is not supported.
    pub fn event(&self, target: Target) -> Result<Event, UnsupportedTarget> {
        let generation = target.properties()?.generation;
        let is_soc21 = generation >= Generation::Gfx11;
        Ok(match (is_soc21, self.client(), self.source()) {
            (false, SOC15_IH_CLIENTID_GRBM_CP, source)
            | (true, SOC21_IH_CLIENTID_GRBM_CP, source) => match source {
                SOC15_INTSRC_CP_END_OF_PIPE => Event::EndOfPipe,
                SOC15_INTSRC_CP_BAD_OPCODE => Event::BadOpcode,
                GFX_9_0__SRCID__CP_PRIV_REG_FAULT => Event::PrivilegedRegister,
                GFX_9_0__SRCID__CP_PRIV_INSTR_FAULT => Event::PrivilegedInstruction,
                SOC15_INTSRC_SQ_INTERRUPT_MSG => Event::Shader,
                _ => Event::Other,
            },
            (
                false,
                SOC15_IH_CLIENTID_SE0SH..=SOC15_IH_CLIENTID_SE3SH,
                SOC15_INTSRC_SQ_INTERRUPT_MSG,
            )
            | (true, SOC21_IH_CLIENTID_GFX, SOC15_INTSRC_SQ_INTERRUPT_MSG) => Event::Shader,
            (false, client, SOC15_INTSRC_SDMA_TRAP) if SDMA_CLIENTS.contains(&client) => {
                Event::SdmaTrap
            }
            (true, SOC21_IH_CLIENTID_GFX, SOC21_INTSRC_SDMA_TRAP) => Event::SdmaTrap,
            (false, SOC15_IH_CLIENTID_VMC, SOC15_INTSRC_VMC_FAULT)
            | (true, SOC21_IH_CLIENTID_VMC, SOC15_INTSRC_VMC_FAULT) => self.fault(true),
            // Other chips use this number for PCI Express.
            (_, SOC15_IH_CLIENTID_VMC1, SOC15_INTSRC_VMC_FAULT) if target == Target::GFX908 => {
                self.fault(true)
            }
            (false, SOC15_IH_CLIENTID_UTCL2, SOC15_INTSRC_VMC_FAULT)
            | (true, SOC21_IH_CLIENTID_GFX, SOC15_INTSRC_VMC_FAULT) => self.fault(false),
            _ => Event::Other,
        })
    }

    fn fault(&self, in_memory_hub: bool) -> Event {
        let flags = self.get(SOC15_CONTEXT_ID1_FROM_IH_ENTRY);
        Event::PageFault(PageFault {
            address: GpuAddr::new(self.join(unlisted::FAULT_PAGE) * PAGE_BYTES),
            in_memory_hub,
            is_write: flags & AMDGPU_GMC9_FAULT_SOURCE_DATA_WRITE != 0,
            will_retry: flags & AMDGPU_GMC9_FAULT_SOURCE_DATA_RETRY != 0,
        })
    }

    fn get(&self, member: Member) -> u32 {
        Record(&self.0).get(member)
    }

    fn join(&self, [low, high]: [Member; 2]) -> u64 {
        u64::from(self.get(high)) << 32 | u64::from(self.get(low))
    }
}

/// Before GFX11. That of Sienna Cichlid's fourth engine is among them.
const SDMA_CLIENTS: [u32; 8] = [
    SOC15_IH_CLIENTID_SDMA0,
    SOC15_IH_CLIENTID_SDMA1,
    SOC15_IH_CLIENTID_SDMA2,
    SOC15_IH_CLIENTID_SDMA3,
    SOC15_IH_CLIENTID_SDMA4,
    SOC15_IH_CLIENTID_SDMA5,
    SOC15_IH_CLIENTID_SDMA6,
    SOC15_IH_CLIENTID_SDMA7,
];
