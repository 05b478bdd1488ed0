use std::path::Path;
use std::{env, fs};

#[test]
fn the_committed_header_is_what_cbindgen_writes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);

    let path = root.join("generated/kfd_capi.h");
    if env::var_os("KFD_REGENERATE").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(fs::read(path).unwrap() == header, "run `KFD_REGENERATE=1 cargo test -p kfd-capi`");
}
