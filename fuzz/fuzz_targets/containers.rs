//! Bundles, offload binaries and host files, and the choice of an object from them.
//!
//! The first byte says what the rest is: a file, the contents of a compressed bundle (whose
//! checksum would otherwise turn all damage away), or a plan by which to wrap good objects.

#![no_main]

use arbitrary::{Result, Unstructured};
use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa, Error, for_each_object, select, select_first};

use kfd_fuzz::compressor::{compressed, kpack};
use kfd_fuzz::files::{self, BARE, bundle, host_library, offload_binary};
use kfd_fuzz::text::{accepted, assert_printable};

const FILE: u8 = 0;
const PACKED: u8 = 1;
const PLAN: u8 = 2;

const OBJECTS: [(&str, &[u8]); 4] = [
    ("gfx1100", BARE),
    ("gfx1030", files::GFX1030),
    ("gfx90a:xnack+", files::GFX90A_XNACK),
    ("gfx10-3-generic", files::GFX10_3_GENERIC),
];

/// With the host file around them, this stays within the loader's limit.
const PLANNED_DEPTH: u32 = 2;

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let (small, binary) = (bundle(&OBJECTS[..1]), offload_binary("gfx1100", BARE));
    let member = host_library(&[(".hip_fatbin", &small), (".llvm.offloading", &binary)]);
    let archive = format!("!<arch>\n{:48}{:<10}`\n", "a.o/", small.len());
    let mut files = vec![
        bundle(&OBJECTS[1..]),
        host_library(&[(".rodata", BARE)]),
        [archive.as_bytes(), &small].concat(),
        member,
        binary,
        files::offload_binary_2(&OBJECTS[..2]),
        kpack(&[("a#0", &OBJECTS[..2])], false),
        kpack(&[("a#0", &OBJECTS[..1])], true),
    ];
    for (version, method) in [(1, 0), (2, 1), (3, 0), (3, 1)] {
        files.push(compressed(version, method, &small, small.len()));
    }
    let files = files.iter().map(|file| [&[FILE], &file[..]].concat());
    let plans = (1..8).map(|step: u8| (0..24).map(move |index: u8| index.wrapping_mul(step) / 2));
    let plans = plans.map(|plan| [PLAN].into_iter().chain(plan).collect());
    files.chain(plans).chain([[&[PACKED], &small[..]].concat()]).collect()
}

fn run(input: &[u8]) {
    match input {
        [FILE, file @ ..] => check(file),
        [PACKED, contents @ ..] => check(&compressed(3, 0, contents, contents.len())),
        [PLAN, plan @ ..] => drop(check_plan(&mut Unstructured::new(plan))),
        _ => {}
    }
}

fn check(file: &[u8]) {
    accepted(for_each_object(file, |found| {
        if let Some(offset) = found.offset {
            assert!(std::ptr::eq(found.bytes, &file[offset..][..found.bytes.len()]));
        }
        if let Some(label) = found.label {
            assert_printable(&label);
        }
        accepted(found.parse());
        Ok::<_, Error>(())
    }));
    for device in [DeviceIsa::new(Target::GFX1100), DeviceIsa::new(Target::GFX1031)] {
        let mut has_kernels = false;
        let selected = select(file, &device, |bytes| {
            let object = CodeObject::parse(&bytes).unwrap();
            device.check(object.target_id()).unwrap();
            has_kernels |= object.kernel_names().next().is_some();
        });
        if accepted(selected).is_some() {
            assert!(has_kernels && select_first(file, &device).is_ok());
        }
    }
}

/// However good objects are wrapped, the same ones come out, in order.
fn check_plan(plan: &mut Unstructured<'_>) -> Result<()> {
    let mut expected = Vec::new();
    let mut file = wrap(plan, PLANNED_DEPTH, &mut expected)?;
    if plan.arbitrary()? {
        file = host_library(&[(plan.choose(&[".hip_fatbin", ".rodata"])?, &file)]);
    }
    let mut found = Vec::new();
    for_each_object(&file, |object| {
        found.push(object.bytes.to_vec());
        Ok::<_, Error>(())
    })
    .unwrap();
    assert!(found == expected, "{} objects went in, and {} came out", expected.len(), found.len());
    Ok(())
}

/// One or two containers, each with padding after it. Notes the objects in them.
fn wrap(plan: &mut Unstructured<'_>, depth: u32, objects: &mut Vec<&[u8]>) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    for _ in 0..plan.int_in_range(1..=2)? {
        let &(label, object) = plan.choose(&OBJECTS)?;
        let contents = if depth > 1 && plan.arbitrary()? {
            wrap(plan, depth - 1, objects)?
        } else {
            objects.push(object);
            object.to_vec()
        };
        file.extend(match plan.int_in_range(0..=2)? {
            0 => bundle(&[(label, &contents)]),
            1 => offload_binary(label, &contents),
            _ => {
                let plain = bundle(&[(label, &contents)]);
                compressed(
                    plan.int_in_range(1..=3)?,
                    plan.int_in_range(0..=1)?,
                    &plain,
                    plain.len(),
                )
            }
        });
        file.resize(file.len() + plan.int_in_range(0..=9)?, 0);
    }
    Ok(file)
}
