//! The demangler of `kfd inspect`. The input is a symbol's name, after its `_Z`.

#![no_main]

#[path = "../../kfd-cli/tools/src/inspect/demangle.rs"]
mod demangle;

use kfd_elf_loader::Name;

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let names = [
        "N4demo5scaleIfEEvPT_",
        "N1acviEv",
        "N1acvT_IiEEv",
        "1f1aIiiES_IS0_S0_E",
        "Z4mainENKUlvE_clEv",
        "1fIJiPKcEEDTclL_Z1gEspfp_EEDpOT_",
        "1fILi3ELb1EEvRAT__Dv4_fM1aFivEPU3AS1h.kd",
        "TVNSt3__112basic_stringIcNS_11char_traitsIcEESaIcEEE",
        "1fIiEDTquntfp_cvT_Li1EscT_plfp_szT_ES1_",
    ];
    names.map(|name| name.as_bytes().to_vec()).to_vec()
}

fn run(input: &[u8]) {
    let name = [b"_Z", input].concat();
    let mut demangler = demangle::Demangler::default();
    let demangled = demangler.demangle(Name::new(&name));
    assert!(demangled.as_ref().is_none_or(|text| text.len() <= 128 * name.len()));
    assert_eq!(demangler.demangle(Name::new(&name)), demangled, "the cache gives another name");
}
