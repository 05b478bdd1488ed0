//! Headers written out by hand from `amdgpu_ucode.h`, for what real files do not show.

use kfd_kmd::firmware::{Error, Firmware, Kind, Role};

use crate::to_bytes;

/// 1,024 bytes, with a payload of 256 at 512. `more` follows the common header.
fn file(major: u32, minor: u32, more: &[u32]) -> Vec<u8> {
    let mut bytes = to_bytes(&[&[1024, 32, minor << 16 | major, 0, 7, 256, 512, 0], more].concat());
    bytes.resize(1024, 0);
    bytes
}

/// The role, offset and size of each part.
pub(crate) fn places(bytes: &[u8], kind: Kind) -> Result<Vec<(Role, usize, usize)>, Error> {
    let offset = |part: &[u8]| part.as_ptr().addr() - bytes.as_ptr().addr();
    let parts = Firmware::parse(bytes)?.parts(kind)?;
    Ok(parts.iter().map(|part| (part.role, offset(part.bytes), part.bytes.len())).collect())
}

#[test]
fn a_mec_file_is_cut_before_its_jump_table() {
    let expected = |table| vec![(Role::Microcode(4), 512, 224), (Role::Microcode(table), 736, 32)];
    assert_eq!(places(&file(1, 0, &[0, 56, 8]), Kind::Mec), Ok(expected(5)));
    assert_eq!(places(&file(1, 0, &[0, 56, 8]), Kind::Mec2), Ok(expected(6)));
}

#[test]
fn version_2_5_of_the_rlc_has_a_second_core_where_2_3_has_other_parts() {
    let mut more = vec![0; (172 - 32) / 4];
    more.extend([16, 800, 24, 900]);
    let [code, data, main] = [98, 99, 8].map(Role::Microcode);
    assert_eq!(
        places(&file(2, 5, &more), Kind::Rlc),
        Ok(vec![(code, 800, 16), (data, 900, 24), (main, 512, 256)])
    );
}

#[test]
fn the_kind_comes_from_a_whole_word_of_the_name() {
    for (name, kind) in [
        ("/lib/firmware/me/cyan_skillfish2_mec2.bin.zst", Some(Kind::Mec2)),
        ("gc_11_0_0_mes_2.bin", Some(Kind::Mes)),
        ("sdma_6_0_0.bin", Some(Kind::Sdma)),
        ("psp_13_0_4_toc.bin", Some(Kind::Toc)),
        ("gc_12_0_0_toc.bin", None),
        ("tahiti_uvd.bin", None),
        ("", None),
    ] {
        assert_eq!(Kind::of_file(name), kind, "{name}");
    }
}

#[test]
fn each_mistake_is_named() {
    let starting = |start: &[u8]| [start, &[0; 100]].concat();
    for (bytes, kind, part) in [
        (vec![], Kind::Me, "header would end at byte 32, but there are only 0"),
        (file(1, 0, &[])[..1000].to_vec(), Kind::Me, "gives 1024 bytes, but the file has 1000"),
        (starting(b"\x28\xb5\x2f\xfd"), Kind::Me, "compressed with zstd"),
        (starting(b"\xfd7zXZ\0"), Kind::Me, "compressed with xz"),
        (file(2, 6, &[]), Kind::Rlc, "version 2.6 is no known header of Rlc"),
        (file(1, 0, &[0, 0, 65]), Kind::Mec, "larger than its payload"),
        (file(1, 0, &[0, u32::MAX, 1]), Kind::Mec, "would end at byte 17179869696"),
        (file(2, 0, &[u32::MAX]), Kind::Sos, "more than 32 parts"),
        (file(2, 0, &[1, 1, 0, 500, 13]), Kind::Ta, "would end at byte 1025"),
        (file(1, 0, &[]), Kind::GpuInfo, "no known header of GpuInfo"),
    ] {
        let message = places(&bytes, kind).unwrap_err().to_string();
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
