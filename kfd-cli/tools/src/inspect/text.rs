//! The listing for people.

use std::io::{self, Write};

use kfd_elf_loader::{Argument, Error, Kernel, Name};

use super::{Demangled, Listing, Printer, Skipped, SkippedList, kind_name, relocation_name};

pub(super) struct Text<W> {
    pub(super) out: W,
    pub(super) is_brief: bool,
}

impl<W: Write> Printer for Text<W> {
    fn object(&mut self, index: usize, listing: &Listing<'_>) -> io::Result<()> {
        if index > 0 && !self.is_brief {
            writeln!(self.out)?;
        }
        self.heading(listing)?;
        if self.is_brief {
            return Ok(());
        }
        listing.kernels.iter().try_for_each(|kernel| self.kernel(kernel))?;
        self.globals(listing)?;
        self.relocations(listing)
    }

    fn finish(&mut self, skipped: &SkippedList, _: Option<&Error>) -> io::Result<()> {
        for Skipped { label, offset, reason } in &skipped.first {
            match (label, offset) {
                (Some(label), _) => writeln!(self.out, "skipped {label}: {reason}"),
                (None, Some(offset)) => {
                    writeln!(self.out, "skipped the object at {offset:#x}: {reason}")
                }
                (None, None) => writeln!(self.out, "skipped an object: {reason}"),
            }?;
        }
        match skipped.count - skipped.first.len() {
            0 => Ok(()),
            more => writeln!(self.out, "skipped {more} more"),
        }
    }
}

impl<W: Write> Text<W> {
    fn heading(&mut self, listing: &Listing<'_>) -> io::Result<()> {
        let (object, kernels) = (&listing.object, listing.kernels.len());
        let left_out = match listing.left_out {
            0 => String::new(),
            count => format!(", {count} left out"),
        };
        write!(
            self.out,
            "{}: code object v{}, {kernels} kernel{}{left_out}, {} B image",
            object.target_id(),
            object.version(),
            if kernels == 1 { "" } else { "s" },
            object.image_bytes(),
        )?;
        match listing.found.offset {
            Some(0) => writeln!(self.out),
            Some(offset) => writeln!(self.out, " ({}, at {offset:#x})", listing.container()),
            None => writeln!(self.out, " ({})", listing.container()),
        }?;
        if self.is_brief {
            return Ok(());
        }
        if let Err(unsupported) = object.target_id().target.properties() {
            writeln!(self.out, "  note: {unsupported}")?;
        }
        listing.problem.map_or(Ok(()), |problem| writeln!(self.out, "  will not load: {problem}"))
    }

    fn kernel(
        &mut self,
        Demangled { item: kernel, demangled }: &Demangled<Kernel<'_>>,
    ) -> io::Result<()> {
        match kind_name(kernel) {
            "normal" => writeln!(self.out, "\n  kernel {}", kernel.name()),
            kind => writeln!(self.out, "\n  {kind} kernel {}", kernel.name()),
        }?;
        if let Some(demangled) = demangled {
            writeln!(self.out, "    demangled  {}", Name::new(demangled.as_bytes()))?;
        }
        self.resources(kernel)?;
        let Some(arguments) = kernel.arguments() else {
            return writeln!(self.out, "    arguments  not listed by the compiler");
        };
        let (hidden, explicit): (Vec<_>, Vec<_>) =
            arguments.partition(|argument| argument.slot.kind.is_hidden());
        let (explicit_count, hidden_count, size) =
            (explicit.len(), hidden.len(), kernel.kernarg_bytes());
        writeln!(
            self.out,
            "    arguments  {explicit_count} explicit, {hidden_count} hidden, {size} B"
        )?;
        explicit
            .iter()
            .enumerate()
            .try_for_each(|(index, argument)| self.argument(index, argument))?;
        self.hidden_arguments(&hidden)
    }

    fn resources(&mut self, kernel: &Kernel<'_>) -> io::Result<()> {
        let out = &mut self.out;
        write!(out, "    workgroup  wave{}, ", kernel.wave_lanes())?;
        match kernel.required_block() {
            Some([x, y, z]) => writeln!(out, "exactly {x} x {y} x {z} work-items"),
            None => writeln!(out, "up to {} work-items", kernel.max_block_threads()),
        }?;
        if let Some(metadata) = kernel.metadata() {
            write!(
                out,
                "    registers  {} SGPRs, {} VGPRs",
                metadata.sgpr_count, metadata.vgpr_count
            )?;
            let rarer = [
                (metadata.agpr_count, "AGPRs"),
                (metadata.sgpr_spill_count, "SGPR spills"),
                (metadata.vgpr_spill_count, "VGPR spills"),
            ];
            for (count, what) in rarer.into_iter().filter(|&(count, _)| count > 0) {
                write!(out, ", {count} {what}")?;
            }
            writeln!(out)?;
        }
        let stack = if kernel.uses_dynamic_stack() { " and a dynamic stack" } else { "" };
        let (lds, scratch) = (kernel.lds_bytes(), kernel.private_bytes());
        writeln!(out, "    memory     {lds} B LDS, {scratch} B scratch{stack}")
    }

    fn argument(&mut self, index: usize, argument: &Argument<'_>) -> io::Result<()> {
        let (offset, size, kind) = (argument.slot.offset, argument.slot.size, argument.kind_name);
        write!(self.out, "      {index:>2}: {size:>3} B at {offset:<4} {kind}")?;
        for word in [argument.type_name, argument.name].into_iter().flatten() {
            write!(self.out, "  {word}")?;
        }
        writeln!(self.out)
    }

    /// On one line, with `_x`, `_y` and `_z` joined.
    fn hidden_arguments(&mut self, hidden: &[Argument<'_>]) -> io::Result<()> {
        let mut previous = None;
        for argument in hidden {
            let name = argument.kind_name.as_bytes();
            let stem = match name.strip_prefix(b"hidden_").unwrap_or(name) {
                [stem @ .., b'_', b'x'..=b'z'] | stem => stem,
            };
            if previous != Some(stem) {
                let opening = if previous.is_none() { "      hidden: " } else { ", " };
                write!(self.out, "{opening}{}", Name::new(stem))?;
            }
            previous = Some(stem);
        }
        previous.map_or(Ok(()), |_| writeln!(self.out))
    }

    fn globals(&mut self, listing: &Listing<'_>) -> io::Result<()> {
        if !listing.globals.is_empty() {
            writeln!(self.out, "\n  globals")?;
        }
        for Demangled { item: global, demangled } in &listing.globals {
            write!(self.out, "    {:#010x} {:>8} B  {}", global.offset, global.size, global.name)?;
            match demangled {
                Some(demangled) => writeln!(self.out, " ({})", Name::new(demangled.as_bytes())),
                None => writeln!(self.out),
            }?;
        }
        Ok(())
    }

    fn relocations(&mut self, listing: &Listing<'_>) -> io::Result<()> {
        if listing.object.relocations().len() > 0 {
            writeln!(self.out, "\n  relocations")?;
        }
        for relocation in listing.object.relocations() {
            writeln!(
                self.out,
                "    {:#010x} {:<19} {} {} {:#x}",
                relocation.offset,
                relocation_name(relocation.kind),
                relocation.symbol.unwrap_or(Name::new(b"base")),
                if relocation.addend < 0 { '-' } else { '+' },
                relocation.addend.unsigned_abs(),
            )?;
        }
        Ok(())
    }
}
