//! The listing for scripts: one JSON document, with a line for each code object.

use std::borrow::Cow;
use std::io::{self, Write};

use kfd_abi::KernelDescriptor;
use kfd_elf_loader::{Argument, Error, Feature, Kernel, Name};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Demangled, Listing, Printer, Skipped, SkippedList, kind_name, relocation_name};

pub(super) struct Json<W>(pub(super) W);

impl<W: Write> Printer for Json<W> {
    fn object(&mut self, index: usize, listing: &Listing<'_>) -> io::Result<()> {
        self.0.write_all(if index == 0 { b"{\"objects\":[\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(&mut self.0, &object(listing))?)
    }

    fn finish(&mut self, skipped: &SkippedList, error: Option<&Error>) -> io::Result<()> {
        let count = skipped.count;
        let skipped = Each(skipped.first.iter().map(|Skipped { label, offset, reason }| {
            let label = label.map(|label| label.to_string());
            json!({ "label": label, "offset": offset, "reason": reason.to_string() })
        }));
        self.0.write_all(b"\n],\"skipped\":")?;
        serde_json::to_writer(&mut self.0, &skipped)?;
        writeln!(
            self.0,
            ",\"skipped_count\":{count},\"error\":{}}}",
            json!(error.map(ToString::to_string))
        )
    }
}

/// An array whose elements are made as they are written.
struct Each<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Each<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// JSON escapes only the ASCII controls, so a name with anything odd is escaped as in the text.
fn text(name: Name<'_>) -> Cow<'_, str> {
    let is_plain =
        name.as_bytes().iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    name.to_str().filter(|_| is_plain).map_or_else(|| name.to_string().into(), Cow::Borrowed)
}

fn demangled_text<T>(named: &Demangled<T>) -> Option<Cow<'_, str>> {
    named.demangled.as_deref().map(|name| text(Name::new(name.as_bytes())))
}

fn object(listing: &Listing<'_>) -> impl Serialize {
    #[derive(Serialize)]
    struct Object<'a, K, G, R> {
        target: &'static str,
        target_id: String,
        xnack: &'static str,
        sramecc: &'static str,
        supported: bool,
        version: u16,
        container: &'static str,
        label: Option<Cow<'a, str>>,
        offset: Option<usize>,
        size: usize,
        image_bytes: usize,
        image_alignment: u64,
        problem: Option<String>,
        kernels: K,
        globals: G,
        relocations: R,
    }
    let (object, id) = (&listing.object, listing.object.target_id());
    let globals = listing.globals.iter().map(|global| {
        let (name, offset, size) = (text(global.item.name), global.item.offset, global.item.size);
        json!({ "name": name, "demangled": demangled_text(global), "offset": offset, "size": size })
    });
    let relocations = object.relocations().map(|relocation| {
        json!({
            "offset": relocation.offset,
            "type": relocation_name(relocation.kind),
            "symbol": relocation.symbol.map(text),
            "addend": relocation.addend,
        })
    });
    Object {
        target: id.target.name(),
        target_id: id.to_string(),
        xnack: feature(id.xnack),
        sramecc: feature(id.sramecc),
        supported: id.target.is_supported(),
        version: object.version(),
        container: listing.container(),
        label: listing.found.label.map(text),
        offset: listing.found.offset,
        size: object.as_bytes().len(),
        image_bytes: object.image_bytes(),
        image_alignment: object.image_alignment(),
        problem: listing.problem.map(|problem| problem.to_string()),
        kernels: Each(listing.kernels.iter().map(kernel)),
        globals: Each(globals),
        relocations: Each(relocations),
    }
}

fn feature(feature: Feature) -> &'static str {
    match feature {
        Feature::Any => "any",
        Feature::Off => "off",
        Feature::On => "on",
        _ => "unsupported",
    }
}

fn kernel(named: &Demangled<Kernel<'_>>) -> impl Serialize {
    #[derive(Serialize)]
    struct Kernel<'a, A, D> {
        name: Cow<'a, str>,
        demangled: Option<Cow<'a, str>>,
        kind: &'static str,
        args: Option<A>,
        kernarg_bytes: u32,
        wave_lanes: u32,
        max_block_threads: u32,
        required_block: Option<[u32; 3]>,
        lds_bytes: u32,
        private_bytes: u32,
        dynamic_stack: bool,
        sgprs: Option<u32>,
        vgprs: Option<u32>,
        agprs: Option<u32>,
        sgpr_spills: Option<u32>,
        vgpr_spills: Option<u32>,
        entry_offset: u64,
        descriptor: D,
    }
    let (kernel, metadata) = (&named.item, named.item.metadata());
    Kernel {
        name: text(kernel.name()),
        demangled: demangled_text(named),
        kind: kind_name(kernel),
        args: kernel.arguments().map(|arguments| Each(arguments.map(argument))),
        kernarg_bytes: kernel.kernarg_bytes(),
        wave_lanes: kernel.wave_lanes(),
        max_block_threads: kernel.max_block_threads(),
        required_block: kernel.required_block(),
        lds_bytes: kernel.lds_bytes(),
        private_bytes: kernel.private_bytes(),
        dynamic_stack: kernel.uses_dynamic_stack(),
        sgprs: metadata.map(|metadata| metadata.sgpr_count),
        vgprs: metadata.map(|metadata| metadata.vgpr_count),
        agprs: metadata.map(|metadata| metadata.agpr_count),
        sgpr_spills: metadata.map(|metadata| metadata.sgpr_spill_count),
        vgpr_spills: metadata.map(|metadata| metadata.vgpr_spill_count),
        entry_offset: kernel.entry_offset(),
        descriptor: descriptor(kernel.descriptor_offset(), kernel.descriptor()),
    }
}

fn argument(argument: Argument<'_>) -> impl Serialize {
    #[derive(Serialize)]
    struct Argument<'a> {
        offset: u32,
        size: u32,
        kind: Cow<'a, str>,
        hidden: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<Cow<'a, str>>,
        #[serde(skip_serializing_if = "Option::is_none", rename = "type")]
        type_name: Option<Cow<'a, str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        address_space: Option<Cow<'a, str>>,
    }
    Argument {
        offset: argument.slot.offset,
        size: argument.slot.size,
        kind: text(argument.kind_name),
        hidden: argument.slot.kind.is_hidden(),
        name: argument.name.map(text),
        type_name: argument.type_name.map(text),
        address_space: argument.address_space.map(text),
    }
}

fn descriptor(offset: u64, descriptor: &KernelDescriptor) -> impl Serialize {
    #[derive(Serialize)]
    struct Descriptor {
        offset: u64,
        rsrc1: u32,
        rsrc2: u32,
        rsrc3: u32,
        properties: u16,
        kernarg_preload: u16,
    }
    Descriptor {
        offset,
        rsrc1: descriptor.compute_pgm_rsrc1,
        rsrc2: descriptor.compute_pgm_rsrc2,
        rsrc3: descriptor.compute_pgm_rsrc3,
        properties: descriptor.kernel_code_properties,
        kernarg_preload: descriptor.kernarg_preload,
    }
}
