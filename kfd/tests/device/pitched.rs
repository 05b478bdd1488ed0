//! Copies and fills of rows.

use kfd::{Compute, ErrorKind, Rows, Sdma};

use crate::harness::*;
use crate::memory::noise;

pub(crate) const CASES: &[Case] = &[
    case!(rows_change_and_gaps_do_not::<Compute>),
    case!(rows_change_and_gaps_do_not::<Sdma>).on(FEW),
    case!(many_rows_are_one_submission).once(),
    case!(columns_of_one_buffer_overlap_only_if_they_share_a_byte).once(),
];

fn rows_change_and_gaps_do_not<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, mut random) = (rig.small_queue::<E>()?, fastrand::Rng::with_seed(8));
    let (mut model, source) = (noise(1, 4096), noise(2, 4096));
    let (to, from) = (rig.gpu.upload(&model)?, rig.gpu.upload(&source)?);
    for round in 0..48 {
        let (width, height) = (random.usize(..[6, 140][round % 2]), random.usize(..9));
        let [pitch, from_pitch] = [(); 2].map(|()| width + random.usize(..20));
        let (start, from_start, rows) =
            (random.usize(..99), random.usize(..99), Rows { width, height, pitch });
        let cells = (0..height).flat_map(|row| (0..width).map(move |column| (row, column)));
        let mut batch = queue.batch();
        if round % 4 < 2 {
            let (mut to, from) = (to.slice(start..)?, from.slice(from_start..)?);
            match random.bool() {
                true => batch.copy_pitched(&mut to, rows, &from, from_pitch)?,
                false => drop(queue.copy_pitched(&mut to, rows, &from, from_pitch)?),
            }
            for (row, column) in cells {
                model[start + row * pitch + column] =
                    source[from_start + row * from_pitch + column];
            }
        } else {
            let pair = [random.u8(..), random.u8(..)];
            let mut to = to.slice(start..start + 3000)?.cast()?;
            match random.bool() {
                true => batch.fill_pitched(&mut to, rows, pair)?,
                false => drop(queue.fill_pitched(&mut to, rows, pair)?),
            }
            for (row, column) in cells {
                model[start + 2 * (row * pitch + column)..][..2].copy_from_slice(&pair);
            }
        }
        queue.submit(&mut batch)?;
        assert!(to.to_vec()? == model, "round {round}: {rows:?} at {start}");
    }
    Ok(())
}

fn many_rows_are_one_submission(rig: &Rig) -> Outcome {
    let (mut queue, from) = (rig.queue::<Compute>()?, rig.gpu.upload(&counting(6000))?);
    let (mut to, rows) = (rig.gpu.alloc(2000)?, Rows { width: 1, height: 2000, pitch: 1 });
    let before = queue.fence().value();
    assert_eq!(queue.copy_pitched(&mut to, rows, &from, 3)?.value(), before + 1);
    assert!(to.to_vec()?.into_iter().eq(counting(6000).into_iter().step_by(3)));
    Ok(())
}

fn columns_of_one_buffer_overlap_only_if_they_share_a_byte(rig: &Rig) -> Outcome {
    let (mut queue, text) = (rig.queue::<Compute>()?, rig.gpu.upload(b"ab..cd..ef..")?);
    let mut copy = |start, height, pitch| {
        let rows = Rows { width: 2, height, pitch };
        queue.copy_pitched(&mut text.slice(start..)?, rows, &text, 4).map(drop)
    };
    for (start, height, pitch, kind) in [
        (1, 3, 4, ErrorKind::Invalid),
        (2, 3, 3, ErrorKind::Invalid),
        (2, 2, 1, ErrorKind::Invalid),
        (2, 4, 4, ErrorKind::OutOfBounds),
        (2, 3, usize::MAX, ErrorKind::OutOfBounds),
    ] {
        assert_eq!(copy(start, height, pitch).unwrap_err().kind(), kind);
    }
    copy(2, 3, 4)?;
    assert_eq!(text.to_vec()?, b"ababcdcdefef");
    Ok(())
}
