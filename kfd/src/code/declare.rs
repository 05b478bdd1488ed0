//! Telling a memory tool what each launch may touch.

use kfd_abi::GpuAddr;
use kfd_hal::{ArgumentUse, MemoryTool, Note};

use super::arguments::{Arguments, Item, Visitor};
use super::kernel::KernelState;
use super::packer::Packed;
use super::plan::Plan;
use crate::driver::mapped::Mapped;
use crate::error::Result;

/// The notes on the launch whose arguments are in one slot.
pub(crate) struct Declaration<'a> {
    tool: &'a dyn MemoryTool,
    kernel: &'a KernelState,
    arguments: GpuAddr,
    /// The parameter that the next item fills.
    next: usize,
}

impl<'a> Declaration<'a> {
    /// `None` unless a tool takes notes.
    #[inline]
    pub(crate) fn of(kernel: &'a KernelState, slot: Mapped) -> Option<Self> {
        let tool = kernel.gpu().connection().tool()?;
        Some(Self { tool, kernel, arguments: GpuAddr::new(slot.addr()), next: 0 })
    }

    /// Declares a launch whose `arguments` have been packed.
    #[cold]
    #[inline(never)]
    pub(crate) fn launch(
        kernel: &'a KernelState,
        plan: &Plan,
        packed: Packed,
        arguments: &impl Arguments,
    ) {
        let Some(mut own) = Self::of(kernel, packed.slot) else { return };
        own.tool.note(Note::Launch { arguments: own.arguments, kernel: kernel.descriptor_address });
        own.sizes(plan, packed.lds);
        let visited = arguments.describe_all(&mut own);
        debug_assert!(visited.is_ok());
    }

    pub(crate) fn sizes(&self, plan: &Plan, argument_lds: u32) {
        let fixed = self.kernel.entry().descriptor.group_segment_fixed_size;
        let lds_bytes = fixed.saturating_add(plan.grid.lds).saturating_add(argument_lds);
        self.tool.note(Note::Sizes {
            arguments: self.arguments,
            lds_bytes,
            stack_bytes: plan.private_size,
        });
    }

    /// `index` is `None` for memory that fills no parameter.
    pub(crate) fn argument(&self, index: Option<usize>, item: Item<'_>) {
        let (address, bytes, usage) = match item {
            Item::Buffer(region, access) | Item::Indirect(region, access) => {
                let usage = if access.writes() { ArgumentUse::Write } else { ArgumentUse::Read };
                (region.address, region.bytes as u64, usage)
            }
            Item::Address(_) => (GpuAddr::NULL, 0, ArgumentUse::Unknown),
            _ => return,
        };
        let (index, offset) =
            index.map_or((u32::MAX, 0), |it| (it as u32, self.kernel.parameters[it].offset));
        self.tool.note(Note::Argument {
            arguments: self.arguments,
            index,
            offset,
            address,
            bytes,
            usage,
        });
    }
}

impl Visitor for Declaration<'_> {
    fn visit(&mut self, item: Item<'_>) -> Result<()> {
        match item {
            Item::Indirect(..) => self.argument(None, item),
            Item::Block(_) => {
                let pointers =
                    self.kernel.parameters.iter().enumerate().filter(|it| it.1.is_pointer());
                pointers.for_each(|(index, _)| {
                    self.argument(Some(index), Item::Address(GpuAddr::NULL))
                });
            }
            _ => {
                self.argument(Some(self.next), item);
                self.next += 1;
            }
        }
        Ok(())
    }
}
