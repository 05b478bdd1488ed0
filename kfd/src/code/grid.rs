//! The shape of a launch.

use kfd_elf_loader::HiddenValues;

/// Up to three dimensions: `n`, `(x, y)`, `(x, y, z)` or an array. Those left out are 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim3(pub [u32; 3]);

impl From<u32> for Dim3 {
    #[inline]
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self([x, y, z])
    }
}

impl From<[u32; 2]> for Dim3 {
    #[inline]
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Dim3 {
    #[inline]
    fn from(dimensions: [u32; 3]) -> Self {
        Self(dimensions)
    }
}

/// How many workgroups run, how many threads each has, and what memory they get. A launch checks
/// it against the kernel and the device. A grid of no workgroups runs nothing.
///
/// ```
/// use kfd::Grid;
/// assert_eq!(Grid::covering(1000, 256), Grid::new(4, 256));
/// assert_eq!(Grid::covering((1920, 1080), (16, 16)).groups(), [120, 68, 1]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    pub(crate) groups: [u32; 3],
    pub(crate) block: [u32; 3],
    /// The first workgroup that runs, and how many do, unless all do.
    pub(crate) part: Option<([u32; 3], [u32; 3])>,
    pub(crate) lds: u32,
    pub(crate) stack: u32,
}

impl Grid {
    /// Bytes of stack for each thread of a kernel that cannot know its need, unless
    /// [`with_stack_bytes`](Self::with_stack_bytes) says otherwise.
    pub const DEFAULT_STACK_BYTES: u32 = 8 << 10;

    /// `groups` workgroups of `block` threads.
    #[inline]
    pub fn new(groups: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (Dim3(groups), Dim3(block)) = (groups.into(), block.into());
        Self { groups, block, part: None, lds: 0, stack: Self::DEFAULT_STACK_BYTES }
    }

    /// The fewest workgroups of `block` threads that give at least `threads`. The kernel must
    /// ignore the spare ones.
    #[inline]
    pub fn covering(threads: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (Dim3(threads), Dim3(block)) = (threads.into(), block.into());
        // An empty block is refused at launch, with a message.
        Self::new([0, 1, 2].map(|axis| threads[axis].div_ceil(block[axis].max(1))), block)
    }

    /// Runs only `count` workgroups, from the one at `start`. They see the ids and the size of the
    /// whole grid.
    #[inline]
    pub fn with_part(self, start: [u32; 3], count: impl Into<Dim3>) -> Self {
        Self { part: Some((start, count.into().0)), ..self }
    }

    /// Gives each workgroup this many bytes of LDS beyond what the kernel declares.
    #[inline]
    pub const fn with_lds_bytes(self, bytes: u32) -> Self {
        Self { lds: bytes, ..self }
    }

    /// Gives each thread this many bytes of stack beyond what the kernel declares, if it has a
    /// dynamic one (recursion, indirect calls or `alloca`). Other kernels ignore it.
    #[inline]
    pub const fn with_stack_bytes(self, bytes: u32) -> Self {
        Self { stack: bytes, ..self }
    }

    /// Whether all of it runs, and each axis has some threads and fewer than 2^32.
    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        let fits = |axis: usize| {
            self.groups[axis] != 0 && self.groups[axis].checked_mul(self.block[axis]).is_some()
        };
        self.part.is_none() && fits(0) && fits(1) && fits(2)
    }

    /// What the kernel is told of it, once it has been checked.
    #[inline(always)]
    pub(crate) fn hidden(&self) -> HiddenValues {
        let [x, y, z] = self.block;
        HiddenValues::new(self.groups, [x as u16, y as u16, z as u16]).with_dynamic_lds(self.lds)
    }

    /// The number of workgroups in the whole grid.
    pub const fn groups(&self) -> [u32; 3] {
        self.groups
    }

    /// The number of threads in a workgroup.
    pub const fn block(&self) -> [u32; 3] {
        self.block
    }
}
