//! The host's own versions against the portable ones.
#![cfg(target_arch = "x86_64")]

use zerocopy::IntoBytes;

use super::{NEAR_BYTES, Near, Simd, avx2, portable};
use crate::row::Row;
use crate::window::Window;

#[test]
fn avx2_equals_plain_loops() {
    assert!(Simd::detect().is_wide(), "this test needs AVX2");
    let mut random = fastrand::Rng::with_seed(1);
    let memory: Vec<u8> = (0..200 + NEAR_BYTES).map(|_| random.u8(..)).collect();
    for _ in 0..5000 {
        let [mut a, b] = [(); 2].map(|()| Row([(); 32].map(|()| random.u32(..))));
        let window = Window::from(&memory[..random.usize(16..200)]);
        let last = window.len() as u32 - 16;
        let (first, step, period) = (random.u32(..=last), random.u32(..3) * 4, random.u32(1..33));
        let mut offsets =
            Row(std::array::from_fn(|lane| (first + lane as u32 % period * step).min(last)));
        offsets.0[random.usize(..32)] = if random.bool() { random.u32(..=last) } else { first };
        let (mut blended, active, shift) = (a, random.u32(..), random.u32(..2) * 16);
        let regular = Row(std::array::from_fn(|lane| lane as u32 * step));
        let sixteen = b.0.first_chunk().unwrap();
        macro_rules! compare {
            ($($function:ident $(<$count:literal>)? ($($argument:expr),*);)*) => {$(assert_eq!(
                avx2::$function$(::<$count>)?($($argument),*).as_bytes(),
                portable::$function$(::<$count>)?($($argument),*).as_bytes(),
                stringify!($function)
            );)*};
        }
        // SAFETY: the CPU has the features, and each offset leaves 16 bytes of the window.
        unsafe {
            compare! {
                top_bits(&a);
                add_to_all(&a, active);
                is_progression(&offsets, first, step);
                exceeds_by(&offsets, &regular, first);
                permute(&a, &b);
                widen_halves(sixteen, shift);
                gather<1>(window, &offsets);
                gather<2>(window, &offsets);
                gather<3>(window, &offsets);
                gather<4>(window, &offsets);
            }
            let (mut ours, mut plain) = (Near::default(), Near::default());
            let is_near = avx2::near(&offsets, &mut ours);
            assert_eq!(is_near, portable::near(&offsets, &mut plain));
            if is_near {
                let (whole, expected) =
                    (memory[..].into(), portable::gather::<2>(window, &offsets));
                assert_eq!(avx2::gather_near(whole, 4, &ours).0, expected[1].0);
                assert_eq!(portable::gather_near(whole, 4, &plain).0, expected[1].0);
            }
            assert_eq!(avx2::extent(&a), portable::extent(&a));
            avx2::blend(&mut blended, active, &b);
            portable::blend(&mut a, active, &b);
        }
        assert_eq!(blended.0, a.0);
    }
}
