use kfd_hal::{Gpu, MemoryBank, NodeProperties, ParseError};

#[test]
fn a_file_that_passed_through_an_editor_reads_the_same() {
    for text in [
        "heap_type 1\nsize_in_bytes 18446744073709551615\n",
        "\u{feff}heap_type 1\r\nsize_in_bytes 18446744073709551615\r\n\r\n",
        "  heap_type\t1 \n\nsibling_map 1,0,0\nsize_in_bytes   18446744073709551615",
    ] {
        let bank = MemoryBank::parse(text.as_bytes()).unwrap();
        assert_eq!((bank.heap_type, bank.size_in_bytes), (1, u64::MAX), "{text:?}");
    }
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_key() {
    for value in ["", "-1", "+1", "0x10", "1.5", "1 2", "4294967296", "99999999999999999999999"] {
        let error = MemoryBank::parse(format!("flags 0\nwidth {value}\n").as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "line 2: width needs a decimal number of at most 32 bits");
    }
    assert_eq!(MemoryBank::parse(b"\x7fELF\0\xff"), Err(ParseError::Empty));
}

#[test]
fn any_figures_round_trip_and_give_a_refusal_or_consistent_sizes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut text = String::new();
        for (key, _) in NodeProperties::default().entries() {
            let value = match key {
                "gfx_target_version" => [90000, 90500, 100103, 110501][random.usize(..4)],
                "simd_count" => random.u32(..5000),
                _ if random.u8(..8) > 0 => random.u32(..4),
                _ => [64, 1024, 2048, u32::MAX][random.usize(..4)],
            };
            text += &format!("{key} {value}\n");
        }
        let properties = NodeProperties::parse(text.as_bytes()).unwrap();
        let written = properties.entries().map(|(key, value)| format!("{key} {value}\n"));
        assert_eq!(
            NodeProperties::parse(written.collect::<String>().as_bytes()).unwrap(),
            properties
        );
        if let Ok(gpu) = Gpu::from_properties(0, properties) {
            accepted += 1;
            let area = gpu.wave_save_area();
            assert!(gpu.compute_units_per_xcc() > 0 && gpu.engines_per_xcc() > 0);
            assert!(area.total_bytes > u64::from(area.bytes_per_xcc) * u64::from(gpu.xccs()));
        }
    }
    assert!(accepted > 300, "only {accepted} were accepted");
}
