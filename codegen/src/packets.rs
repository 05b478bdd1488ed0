//! The files of `kfd-pm4` and `kfd-sdma`, and the packet types that they share in `kfd-abi`.

mod headers;
mod mesa;
mod model;
mod pm4;
mod registers;
mod render;
mod scheduler;
mod sdma;
mod sdma_shapes;
mod shared;

use std::cell::RefCell;

use anyhow::{Context as _, Result};

use crate::context::{Context, Input};
use crate::source::{LINUX, MESA, Source};
use headers::Header;
use mesa::Table;

type Generate = fn(&Sources) -> Result<String>;

const OUTPUTS: &[(&str, Generate)] = &[
    ("kfd-abi/src/generated/packet.rs", shared::generate),
    ("pm4/src/generated/layout.rs", pm4::generate),
    ("pm4/src/generated/registers.rs", registers::generate),
    ("sdma/src/generated/layout.rs", sdma::generate),
    ("sdma/src/generated/shapes.rs", |sources| sdma_shapes::generate(&sdma::headers(sources)?)),
];

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    for (path, generate) in OUTPUTS {
        let mut inputs = Vec::<Input>::new();
        let mut read = |source: &Source, path: &str| {
            let input = cx.read(source, path)?;
            inputs.push(input.clone());
            Ok(input.text)
        };
        let code = generate(&Sources(RefCell::new(&mut read)));
        cx.emit_rust(path, &inputs, &code.with_context(|| format!("cannot generate {path}"))?)?;
    }
    Ok(())
}

type Read<'a> = &'a mut dyn FnMut(&Source, &str) -> Result<String>;

/// The inputs of one generated file.
struct Sources<'a>(RefCell<Read<'a>>);

impl Sources<'_> {
    fn read_header(&self, source: &Source, path: &str) -> Result<Header> {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        Ok(Header { name, text: self.0.borrow_mut()(source, path)? })
    }

    /// A header of the kernel's driver.
    fn header(&self, path: &str) -> Result<Header> {
        self.read_header(&LINUX, &format!("drivers/gpu/drm/amd/{path}"))
    }

    fn mesa_header(&self, path: &str) -> Result<Header> {
        self.read_header(&MESA, &format!("src/amd/{path}"))
    }

    fn mesa(&self, path: &str) -> Result<Table> {
        let table = serde_json::from_str(&self.mesa_header(path)?.text);
        Ok(Table(table.with_context(|| format!("cannot parse {path}"))?))
    }

    fn pm4_table(&self, generation: u32) -> Result<Table> {
        self.mesa(&format!("packets/cp_pm4_table_data_gfx{generation}.json"))
    }
}
