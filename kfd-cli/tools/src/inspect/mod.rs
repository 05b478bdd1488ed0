//! `kfd inspect`: what a code object, bundle or library holds.

mod demangle;
mod json;
mod text;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use kfd_abi::Target;
use kfd_elf_loader::{
    CodeObject, Container, Error, Found, Kernel, KernelKind, Name, ShortName, Symbol,
    for_each_object,
};

use crate::object_file::ObjectFile;
use crate::output::{self, printable};
use demangle::Demangler;

/// About how much of a large file stays mapped in.
const RESIDENT_BYTES: usize = 16 << 20;

/// Lists the targets, kernels, arguments, globals and relocations in a file of GPU code.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A code object, an offload bundle or binary, or a host library that holds some.
    file: PathBuf,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    /// Print one line for each code object.
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Show only the code objects that are for this GPU, such as gfx1100.
    #[arg(long)]
    target: Option<Target>,
    /// Show only the kernels whose name, plain or demangled, contains this text.
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
}

/// One readable code object, with all that is shown about it.
struct Listing<'a> {
    found: Found<'a>,
    object: CodeObject<'a>,
    kernels: Vec<Demangled<Kernel<'a>>>,
    /// How many more kernels it has, which `--kernel` does not match.
    left_out: usize,
    globals: Vec<Demangled<Symbol<'a>>>,
    /// Why it would not load, even on the right GPU.
    problem: Option<Error>,
}

struct Demangled<T> {
    item: T,
    demangled: Option<Rc<str>>,
}

/// Device code that cannot be read.
struct Skipped {
    label: Option<ShortName>,
    offset: Option<usize>,
    reason: Error,
}

/// The first of a file's unreadable objects, and how many there are.
#[derive(Default)]
struct SkippedList {
    first: Vec<Skipped>,
    count: usize,
}

impl SkippedList {
    const KEPT: usize = 1000;

    fn add(&mut self, found: &Found<'_>, reason: Error) {
        self.count += 1;
        if self.first.len() < Self::KEPT {
            let label = found.label.map(ShortName::from);
            self.first.push(Skipped { label, offset: found.offset, reason });
        }
    }
}

/// Objects are printed as they are found, so that a library is never held in memory.
trait Printer {
    fn object(&mut self, index: usize, listing: &Listing<'_>) -> io::Result<()>;
    /// Called unless nothing at all can be shown. `error` is what ended the walk early.
    fn finish(&mut self, skipped: &SkippedList, error: Option<&Error>) -> io::Result<()>;
}

/// Fails if nothing can be listed, or the file is damaged.
pub fn run(args: &Args) -> Result<()> {
    let file = ObjectFile::open(&args.file)?;
    let listed = output::stream(|out| {
        let listed = if args.json {
            list(&file, args, &mut json::Json(out))
        } else {
            list(&file, args, &mut text::Text { out, is_brief: args.brief })
        };
        listed.with_context(|| printable(&args.file).to_string())
    });
    listed.map(drop)
}

fn list(file: &ObjectFile, args: &Args, printer: &mut dyn Printer) -> Result<()> {
    let mut demangler = Demangler::default();
    let (mut shown, mut skipped, mut held) = (0, SkippedList::default(), BTreeSet::new());
    let (mut released_at, mut searched) = (0, None);
    let walked = for_each_object(file, |found| -> Result<()> {
        if let Some(offset) = found.offset.filter(|at| at.abs_diff(released_at) > RESIDENT_BYTES) {
            file.release_pages();
            released_at = offset;
        }
        let object = found.parse();
        if let (Some(wanted), Ok(object)) = (args.target, &object) {
            held.insert(object.target_id().target);
            if !wanted.runs(object.target_id().target) {
                return Ok(());
            }
        }
        match object.and_then(|object| Listing::new(*found, object, args, &mut demangler)) {
            Ok(listing) if args.kernel.is_some() && listing.kernels.is_empty() => {
                *searched.get_or_insert(0) += listing.left_out;
            }
            Ok(listing) => {
                printer.object(shown, &listing)?;
                shown += 1;
            }
            Err(reason) => skipped.add(found, reason),
        }
        Ok(())
    });
    if shown > 0 {
        printer.finish(&skipped, walked.as_ref().err().and_then(|error| error.downcast_ref()))?;
        return walked;
    }
    walked?;
    if let (Some(text), Some(kernels)) = (&args.kernel, searched) {
        let unread = match skipped.count {
            0 => String::new(),
            count => format!("; objects that could not be read: {count}"),
        };
        bail!("no kernel has {text:?} in its name; {kernels} searched{unread}");
    }
    match (args.target, skipped.first.first()) {
        (_, Some(first)) if held.is_empty() => Err(first.reason.into()),
        (wanted, _) => {
            let held: Vec<_> = held.into_iter().map(Target::name).collect();
            let wanted = wanted.map_or("any GPU", Target::name);
            bail!("no readable code for {wanted}; the file has {}", held.join(", "))
        }
    }
}

impl<'a> Listing<'a> {
    fn new(
        found: Found<'a>,
        object: CodeObject<'a>,
        args: &Args,
        demangler: &mut Demangler,
    ) -> Result<Self, Error> {
        check_relocation_names(&object)?;
        let needs_names = !args.brief || args.kernel.is_some();
        let mut demangle = |name| needs_names.then(|| demangler.demangle(name)).flatten();
        let (mut kernels, mut left_out) = (Vec::new(), 0);
        for kernel in object.kernels() {
            let kernel = kernel?;
            let demangled = demangle(kernel.name());
            let names = [kernel.name().to_str(), demangled.as_deref()];
            let has = |text: &str| names.iter().flatten().any(|name| name.contains(text));
            if args.kernel.as_deref().is_none_or(has) {
                kernels.push(Demangled { item: kernel, demangled });
            } else {
                left_out += 1;
            }
        }
        let globals =
            object.globals().map(|item| Demangled { item, demangled: demangle(item.name) });
        let no_kernel =
            object.kernel_names().next().is_none() && found.container == Container::None;
        let problem = object.check_relocations().err().or(no_kernel.then_some(Error::NoKernel));
        Ok(Self { found, object, kernels, left_out, globals: globals.collect(), problem })
    }

    fn container(&self) -> &'static str {
        match self.found.container {
            Container::None => "none",
            Container::Bundle => "offload bundle",
            Container::CompressedBundle => "compressed offload bundle",
            Container::OffloadBinary => "offload binary",
            Container::Host => "host binary",
            Container::Kpack => "kpack archive",
            _ => "other",
        }
    }
}

/// Every relocation may name the same long symbol, which would make a small file print gigabytes.
fn check_relocation_names(object: &CodeObject<'_>) -> Result<(), Error> {
    let limit = 256 * object.as_bytes().len() as u64;
    let mut claimed = 0;
    for name in object.relocations().filter_map(|relocation| relocation.symbol).map(Name::as_bytes)
    {
        claimed += name.len() as u64;
        if claimed > limit {
            return Err(Error::TooLarge { what: "bytes of names in relocations", claimed, limit });
        }
    }
    Ok(())
}

fn relocation_name(kind: u32) -> Cow<'static, str> {
    kfd_abi::elf::relocation_name(kind).map_or_else(|| format!("type {kind}").into(), Into::into)
}

fn kind_name(kernel: &Kernel<'_>) -> &'static str {
    match kernel.kind() {
        KernelKind::Init => "init",
        KernelKind::Fini => "fini",
        _ => "normal",
    }
}
