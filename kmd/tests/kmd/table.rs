//! Discovery tables written out by hand from `discovery.h`. They are the fuzzer's seeds too.

pub(crate) const GC: u16 = 11;
pub(crate) const MMHUB: u16 = 34;

/// A hardware id, an instance, a version and bases.
type Ip = (u16, u8, [u8; 3], &'static [u64]);

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) header_version: u16,
    pub(crate) version: u16,
    pub(crate) wide: bool,
    pub(crate) dies: Vec<Vec<Ip>>,
    /// The major version, and the dwords after the header.
    pub(crate) gc_info: (u32, Vec<u32>),
    pub(crate) harvested: Vec<(u16, u8)>,
}

impl Table {
    /// 6 engines of 2 arrays of 4 workgroup processors.
    pub(crate) fn navi31() -> Self {
        let mut figures = vec![0; 19];
        [figures[0], figures[1], figures[2], figures[13], figures[16]] = [6, 3, 1, 32, 2];
        let gc: Ip = (GC, 0, [11, 0, 0], &[0x1260, 0xA000, 0x1_C000]);
        let dies = vec![vec![gc, (MMHUB, 0, [3, 0, 0], &[0x1_A000])]];
        Self {
            header_version: 1,
            version: 3,
            wide: false,
            dies,
            gc_info: (1, figures),
            harvested: vec![],
        }
    }

    /// Three XCCs of 4 engines of 10 compute units on two dies, of which the first is fused off.
    pub(crate) fn chiplets() -> Self {
        let mut figures = vec![0; 17];
        [figures[0], figures[1], figures[2], figures[13]] = [4, 10, 1, 32];
        let gc = |instance, bases| -> Ip { (GC, instance, [9, 4, 3], bases) };
        let dies = vec![
            vec![gc(0, &[0x2000, 0xA000]), gc(1, &[0x1_2000, 0x1_A000])],
            vec![gc(2, &[0x5_C002_2000, 0x5_0002_A000])],
        ];
        Self {
            header_version: 1,
            version: 4,
            wide: true,
            dies,
            gc_info: (2, figures),
            harvested: vec![(GC, 0)],
        }
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let halves =
            |halves: &[u16]| halves.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>() as u16;
        let start = if self.header_version == 2 { 16 + 3 * 8 } else { 60 };

        let (mut places, mut dies) = (vec![], vec![]);
        for (id, ips) in (0..).zip(&self.dies) {
            places.extend(halves(&[id, start + 80 + dies.len() as u16]));
            dies.extend(halves(&[id, ips.len() as u16]));
            for &(hw_id, instance, [major, minor, revision], bases) in ips {
                dies.extend(hw_id.to_le_bytes());
                dies.extend([instance, bases.len() as u8, major, minor, revision, 0]);
                let width = if self.wide { 8 } else { 4 };
                dies.extend(
                    bases.iter().flat_map(|base| base.to_le_bytes().into_iter().take(width)),
                );
            }
        }
        places.resize(64, 0);
        let counts = halves(&[self.version, 80 + dies.len() as u16, 0, 0, self.dies.len() as u16]);
        let blocks = [b"IPDS", &counts[..], &places, &[self.wide.into(), 0], &dies].concat();

        let (major, figures) = &self.gc_info;
        let gc =
            to_bytes(&[&[0x4347, *major, 12 + 4 * figures.len() as u32], &figures[..]].concat());
        let mut harvest = b"HARV\0\0\0\0".to_vec();
        harvest.extend(
            self.harvested.iter().flat_map(|&(id, instance)| halves(&[id, instance.into()])),
        );
        harvest.resize(136, 0);

        let (mut list, mut tables) = (vec![], vec![]);
        if self.header_version == 2 {
            list = halves(&[3, 0]);
        }
        for table in [blocks, gc, harvest] {
            list.extend(halves(&[start + tables.len() as u16, sum(&table), table.len() as u16, 0]));
            tables.extend(table);
        }
        list.resize(usize::from(start) - 12, 0);
        let summed = [halves(&[start + tables.len() as u16]), list, tables].concat();
        [to_bytes(&[0x2821_1407]), halves(&[self.header_version, 0, sum(&summed)]), summed].concat()
    }
}

fn to_bytes(dwords: &[u32]) -> Vec<u8> {
    dwords.iter().flat_map(|dword| dword.to_le_bytes()).collect()
}
