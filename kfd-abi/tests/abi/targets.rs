use kfd_abi::Target;

#[test]
fn the_drivers_versions_name_their_step_in_hex() {
    for (version, name) in
        [(90010, "gfx90a"), (90012, "gfx90c"), (100103, "gfx1013"), (110501, "gfx1151")]
    {
        assert_eq!(Target::from_gfx_target_version(version).map(Target::name), Ok(name));
    }
    let unknown = Target::from_gfx_target_version(130_011).unwrap_err().to_string();
    assert!(unknown.starts_with("gfx130b (gfx_target_version 130011) is unknown"), "{unknown}");
    assert!(Target::from_gfx_target_version(0).is_err());
}

#[test]
fn no_two_targets_share_a_name_or_a_number() {
    for &target in Target::KNOWN {
        assert_eq!(target.to_string().to_uppercase().parse(), Ok(target));
        assert!(target.elf_machine().is_none_or(|n| Target::from_elf_machine(n) == Ok(target)));
        let version = target.gfx_target_version();
        assert!(version.is_none_or(|n| Target::from_gfx_target_version(n) == Ok(target)));
    }
}

#[test]
fn the_lists_hold_what_their_names_say() {
    for target in Target::KNOWN {
        assert_eq!(Target::SUPPORTED.contains(target), target.is_supported());
        assert_eq!(
            Target::PROCESSORS.contains(target),
            target.is_supported() && !target.is_generic()
        );
        assert_eq!(target.is_generic(), target.name().ends_with("-generic"));
        assert!(target.siblings().all(|other| other.generation() == target.generation()));
    }
}

/// LLVM gives all of GFX11.5 but gfx1153 the feature `point-sample-accel`, which adds waits.
#[test]
fn code_that_lacks_a_workaround_is_no_siblings() {
    assert!(Target::GFX1153.siblings().any(|other| other == Target::GFX1150));
    assert!(Target::GFX1150.siblings().all(|other| other != Target::GFX1153));
}

#[test]
fn an_unsupported_target_says_why() {
    let why = |target: Target| target.properties().unwrap_err().to_string();
    assert!(why(Target::GFX803).starts_with("gfx803 is not supported: it is older than GFX9"));
    assert!(why(Target::GFX1250).contains("GFX12.5"));
}

#[test]
fn an_unknown_name_is_shown_escaped_and_cut_short() {
    let message = |name: &str| name.parse::<Target>().unwrap_err().to_string();
    assert!(message("gfx\x1b[2J").starts_with(r#"unknown GPU target "gfx\x1b[2J"; the supported"#));
    assert!(message(&"\u{e9}".repeat(1 << 20)).len() < 600);
}
