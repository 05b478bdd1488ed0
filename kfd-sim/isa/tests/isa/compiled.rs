//! Compiles a kernel with clang, and sets up the registers that its descriptor asks for.

use std::process::Command;

use kfd_sim_isa::Registers;
use object::{Object, ObjectSegment, ObjectSymbol};

use crate::gpu::Gpu;

/// A linked code object whose kernel is called `run`.
pub(crate) struct Compiled {
    target: String,
    file: Vec<u8>,
}

/// Runs a tool in a folder that holds `input`, and returns the `output` that it leaves there.
pub(crate) fn tool(input: (&str, &str), commands: &[&str], output: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(input.0), input.1).unwrap();
    for command in commands {
        let mut words = command.split_whitespace();
        let result = Command::new(words.next().unwrap())
            .args(words)
            .current_dir(&folder)
            .output()
            .expect(command);
        assert!(result.status.success(), "{command}: {}", String::from_utf8_lossy(&result.stderr));
    }
    std::fs::read(folder.path().join(output)).unwrap()
}

impl Compiled {
    pub(crate) fn new(target: &str, flags: &str, source: &str) -> Self {
        let compile =
            format!("clang-22 --target=amdgcn-amd-amdhsa -mcpu={target} -nogpulib {flags} -c k.c");
        let file = tool(("k.c", source), &[&compile, "ld.lld-22 -shared k.o -o k.so"], "k.so");
        Self { target: target.into(), file }
    }

    pub(crate) fn load(&self, gpu: &mut Gpu, threads: u32, arguments: &[u64]) -> Registers {
        let file = object::File::parse(&*self.file).unwrap();
        let mut image = Vec::new();
        for segment in file.segments() {
            image.resize(segment.address() as usize, 0);
            image.extend_from_slice(segment.data().unwrap());
            image.resize((segment.address() + segment.size()) as usize, 0);
        }
        let descriptor = gpu.upload(&image)
            + file.symbols().find(|symbol| symbol.name() == Ok("run.kd")).unwrap().address();
        let words: Vec<u32> = gpu.download(descriptor, 16);
        let (lds, stack, entry, properties) = (words[0], words[1], words[4] as i32, words[14]);
        let (wave32, modern) =
            (properties & 1 << 10 != 0, self.target.as_str() >= "gfx11" && self.target.len() == 7);
        let (lanes, unit) = (if wave32 { 32 } else { 64 }, if modern { 256 } else { 1024 });
        let wave_units =
            ((stack + if properties & 1 << 11 == 0 { 0 } else { 4096 }) * lanes).div_ceil(unit);
        let waves = 2 * threads.div_ceil(lanes);
        let scratch = gpu.upload(&vec![0xeeu8; (waves * wave_units * unit) as usize]);
        let flags = if self.target.len() == 6 {
            0x00ea_4fac
        } else if wave32 {
            0x21c1_4fac
        } else {
            0x21e1_4fac
        };
        let pair = |address: u64| vec![address as u32, (address >> 32) as u32];
        let mut hidden = [0; 32];
        (hidden[1], hidden[2]) = (u64::from(threads) << 32 | 1 << 48, 1);
        let offered = [
            [pair(scratch | 1 << 63), vec![u32::MAX, flags]].concat(),
            pair(gpu.upload(&[0, threads | 1 << 16, 1])),
            pair(0),
            pair(gpu.upload(&[arguments, &hidden].concat())),
            pair(0),
            pair(scratch),
            vec![stack],
        ];
        let mut user = offered
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| properties >> bit & 1 != 0)
            .flat_map(|(_, words)| words);
        Registers {
            program: descriptor.wrapping_add_signed(entry.into()),
            rsrc1: words[12],
            rsrc2: words[13] | lds.div_ceil(if self.target == "gfx950" { 1280 } else { 512 }) << 15,
            rsrc3: Some(words[11]),
            user_data: std::array::from_fn(|_| user.next()),
            block: [threads, 1, 1],
            wave32,
            tmpring_size: Some(wave_units << 12 | waves),
            scratch_base: Some(scratch),
            shader_engines: 1,
            trap_handler: None,
        }
    }
}
