//! The directory tree of the in-memory file system, with Linux's rules for paths.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{Errno, Stat};

const PATH_MAX: usize = 4096;
const NAME_MAX: usize = 255;
/// What a file or directory is charged beside its contents: its name and our records.
const NODE_BYTES: u64 = 512;

pub(super) type NodeId = u64;
const ROOT: NodeId = 1;

pub(super) enum Contents {
    Bytes(Vec<u8>),
    Entries(BTreeMap<Vec<u8>, NodeId>),
}

pub(super) struct Node {
    pub(super) contents: Contents,
    permissions: u32,
    /// `None` once the node has lost its name.
    parent: Option<NodeId>,
    pub(super) times_open: usize,
}

/// Nodes are kept flat, so that no depth of nesting can overflow the stack.
pub(super) struct Tree {
    nodes: BTreeMap<NodeId, Node>,
    next_id: NodeId,
    pub(super) used: u64,
    pub(super) limit: u64,
}

/// A path, followed as far as its last component.
pub(super) struct Place<'p> {
    directory: NodeId,
    /// Empty for the root itself.
    name: &'p [u8],
    pub(super) ends_in_slash: bool,
}

impl Place<'_> {
    /// Whether this is an entry that could be made or removed, unlike `.`, `..` and `/`.
    pub(super) fn is_entry(&self) -> bool {
        !matches!(self.name, b"" | b"." | b"..")
    }
}

pub(super) fn check_path(path: &[u8]) -> Result<(), Errno> {
    match path.len() {
        0 => Err(Errno::ENOENT),
        PATH_MAX.. => Err(Errno::ENAMETOOLONG),
        _ if path.contains(&0) => Err(Errno::EINVAL),
        _ => Ok(()),
    }
}

impl Tree {
    pub(super) fn new(limit: u64) -> Self {
        let contents = Contents::Entries(BTreeMap::new());
        let root = Node { contents, permissions: 0o755, parent: Some(ROOT), times_open: 0 };
        let mut nodes = BTreeMap::new();
        nodes.insert(ROOT, root);
        Self { nodes, next_id: ROOT + 1, used: 0, limit }
    }

    pub(super) fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("a node lives while it is named or open")
    }

    fn entries(&self, id: NodeId) -> Result<&BTreeMap<Vec<u8>, NodeId>, Errno> {
        match &self.nodes[&id].contents {
            Contents::Entries(entries) => Ok(entries),
            Contents::Bytes(_) => Err(Errno::ENOTDIR),
        }
    }

    pub(super) fn is_directory(&self, id: NodeId) -> bool {
        self.entries(id).is_ok()
    }

    pub(super) fn place<'p>(&self, path: &'p [u8]) -> Result<Place<'p>, Errno> {
        check_path(path)?;
        let mut place = Place { directory: ROOT, name: b"", ends_in_slash: path.ends_with(b"/") };
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            place.directory = self.occupant(&place)?.ok_or(Errno::ENOENT)?;
            self.entries(place.directory)?;
            place.name = name;
        }
        Ok(place)
    }

    pub(super) fn occupant(&self, place: &Place<'_>) -> Result<Option<NodeId>, Errno> {
        Ok(match place.name {
            b"" | b"." => Some(place.directory),
            b".." => self.nodes[&place.directory].parent,
            name if name.len() > NAME_MAX => return Err(Errno::ENAMETOOLONG),
            name => self.entries(place.directory)?.get(name).copied(),
        })
    }

    /// The node that must be at `place`.
    pub(super) fn existing(&self, place: &Place<'_>) -> Result<NodeId, Errno> {
        let id = self.occupant(place)?.ok_or(Errno::ENOENT)?;
        if place.ends_in_slash {
            self.entries(id)?;
        }
        Ok(id)
    }

    pub(super) fn create(
        &mut self,
        place: &Place<'_>,
        contents: Contents,
        permissions: u32,
    ) -> Result<NodeId, Errno> {
        if self.limit - self.used < NODE_BYTES {
            return Err(Errno::ENOSPC);
        }
        self.used += NODE_BYTES;
        let id = self.next_id;
        self.next_id += 1;
        // As under the usual umask of 022.
        let permissions = permissions & 0o755;
        self.nodes.insert(id, Node { contents, permissions, parent: None, times_open: 0 });
        self.attach(place, id);
        Ok(id)
    }

    fn attach(&mut self, place: &Place<'_>, id: NodeId) {
        if let Contents::Entries(entries) = &mut self.node(place.directory).contents {
            entries.insert(place.name.to_vec(), id);
        }
        self.node(id).parent = Some(place.directory);
    }

    fn detach(&mut self, place: &Place<'_>, id: NodeId) {
        if let Contents::Entries(entries) = &mut self.node(place.directory).contents {
            entries.remove(place.name);
        }
        self.node(id).parent = None;
    }

    /// Takes the node at `place` away, if it is a file or an empty directory as `directory` says.
    fn delete(&mut self, place: &Place<'_>, id: NodeId, directory: bool) -> Result<(), Errno> {
        match self.entries(id) {
            Ok(_) if !directory => return Err(Errno::EISDIR),
            Ok(entries) if !entries.is_empty() => return Err(Errno::ENOTEMPTY),
            Err(not_a_directory) if directory => return Err(not_a_directory),
            _ => {}
        }
        self.detach(place, id);
        self.free_if_unreachable(id);
        Ok(())
    }

    pub(super) fn free_if_unreachable(&mut self, id: NodeId) {
        if let Node { parent: None, times_open: 0, .. } = self.node(id) {
            self.used -= NODE_BYTES + self.stat(id).size;
            self.nodes.remove(&id);
        }
    }

    pub(super) fn stat(&self, id: NodeId) -> Stat {
        let node = &self.nodes[&id];
        let (file_type, size) = match &node.contents {
            Contents::Bytes(bytes) => (Stat::REGULAR, bytes.len() as u64),
            Contents::Entries(_) => (Stat::DIRECTORY, 0),
        };
        let links = node.parent.is_some().into();
        Stat { mode: file_type | node.permissions, size, links, inode: id, ..Stat::default() }
    }

    pub(super) fn unlink(&mut self, path: &[u8]) -> Result<(), Errno> {
        let place = self.place(path)?;
        self.delete(&place, self.existing(&place)?, false)
    }

    pub(super) fn rmdir(&mut self, path: &[u8]) -> Result<(), Errno> {
        let place = self.place(path)?;
        match place.name {
            b"" => Err(Errno::EBUSY),
            b"." => Err(Errno::EINVAL),
            b".." => Err(Errno::ENOTEMPTY),
            _ => self.delete(&place, self.existing(&place)?, true),
        }
    }

    pub(super) fn mkdir(&mut self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        let place = self.place(path)?;
        if self.occupant(&place)?.is_some() {
            return Err(Errno::EEXIST);
        }
        self.create(&place, Contents::Entries(BTreeMap::new()), permissions).map(drop)
    }

    pub(super) fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        let (from, to) = (self.place(from)?, self.place(to)?);
        if !from.is_entry() || !to.is_entry() {
            return Err(Errno::EBUSY);
        }
        let moved = self.occupant(&from)?.ok_or(Errno::ENOENT)?;
        let replaced = self.occupant(&to)?;
        let directory = self.is_directory(moved);
        if !directory && (from.ends_in_slash || to.ends_in_slash) {
            return Err(Errno::ENOTDIR);
        }
        if self.lies_within(to.directory, moved) {
            return Err(Errno::EINVAL);
        }
        match replaced {
            Some(id) if id == moved => return Ok(()),
            Some(id) if self.lies_within(from.directory, id) => return Err(Errno::ENOTEMPTY),
            Some(id) => self.delete(&to, id, directory)?,
            None => {}
        }
        self.detach(&from, moved);
        self.attach(&to, moved);
        Ok(())
    }

    fn lies_within(&self, directory: NodeId, ancestor: NodeId) -> bool {
        let parent = |id: &NodeId| self.nodes[id].parent.filter(|_| *id != ROOT);
        core::iter::successors(Some(directory), parent).any(|id| id == ancestor)
    }
}
