//! Reads the pages of the file without redb, to check them and to salvage what they hold.
//!
//! redb keeps a checksum for each page, but either verifies the whole file or nothing, and cannot read past a damaged
//! page. The layout is that of its file format 3, which its `docs/design.md` describes.

use std::{collections::BTreeMap, io, iter, ops::Range};

use bytes::Buf;
use xxhash_rust::xxh3::xxh3_128;

use super::error::DiskError;

pub(super) const PAGE_BYTES: usize = 4096;
const MAGIC: &[u8] = b"redb\x1a\x0a\xa9\x0d\x0a";
const FILE_FORMAT: u8 = 3;
/// The header has two commit slots, of which its flags name the current one.
const SLOTS: [Range<usize>; 2] = [64..192, 192..320];
const SECOND_SLOT_FLAG: u8 = 1;
const TWO_PHASE_FLAG: u8 = 4;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;
/// The largest leaf that a scan expects. An event has at most 32 MiB.
const LARGEST_LEAF: usize = 64 << 20;

/// Fills a buffer from an offset in the file.
pub(super) type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> io::Result<()>;

pub(super) struct Pages<'a> {
    pub read_at: ReadAt<'a>,
    pub len: u64,
}

/// The file's last commit.
pub(super) struct Commit {
    /// Whether its pages were synced before the header named it. If not, a crash may have left it unfinished.
    pub is_two_phase: bool,
    /// The trees that list our tables, and redb's own.
    pub user_tables: Tree,
    pub system_tables: Tree,
}

#[derive(Clone, Copy)]
pub(super) struct Tree {
    root: Option<Pointer>,
    widths: Widths,
    regions: Regions,
}

/// The sizes of a table's keys and values, where they are fixed.
#[derive(Clone, Copy, Default)]
pub(super) struct Widths {
    pub key: Option<usize>,
    pub value: Option<usize>,
}

/// The file is a run of regions, each with these numbers of pages.
#[derive(Clone, Copy)]
struct Regions {
    header_pages: u64,
    data_pages: u64,
}

#[derive(Clone, Copy)]
struct Pointer {
    page: u64,
    checksum: u128,
}

/// A key and its value. It may come from a damaged page.
pub(super) struct Row<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Where the value is in the file.
    pub offset: u64,
}

/// Which pages of a tree are damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Damage {
    None,
    Leaves,
    /// Pages that may be branches, so that intact leaves are out of reach.
    Unknown,
}

/// How many of a tree's leaves a walk reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaves {
    All,
    /// One under each branch, which shows that its other children are leaves too.
    Sample,
}

enum Visited {
    Leaf,
    Branch(Damage),
    Damaged,
}

impl Pages<'_> {
    /// The last commit, unless the header is damaged.
    pub(super) fn commit(&self) -> Result<Option<Commit>, DiskError> {
        Ok(parse_header(&self.read(0, PAGE_BYTES)?))
    }

    /// The tables that a tree lists, by name, unless it is damaged.
    pub(super) fn tables(&self, list: Tree) -> Result<Option<BTreeMap<String, Tree>>, DiskError> {
        let mut tables = Vec::new();
        let damage = self.walk(list, Leaves::All, &mut |row| {
            let name = String::from_utf8_lossy(row.key).into_owned();
            tables.push(parse_table(row.value, list.regions).map(|tree| (name, tree)));
        })?;
        Ok(if damage == Damage::None { tables.into_iter().collect() } else { None })
    }

    /// Verifies a tree's pages, and visits the rows of the leaves that it reads.
    pub(super) fn walk(&self, tree: Tree, leaves: Leaves, visit: &mut dyn FnMut(Row<'_>)) -> Result<Damage, DiskError> {
        let Some(root) = tree.root else { return Ok(Damage::None) };
        Ok(match self.visit_page(root, tree, leaves, visit)? {
            Visited::Leaf => Damage::None,
            Visited::Branch(damage) => damage,
            Visited::Damaged => Damage::Unknown,
        })
    }

    fn visit_page(
        &self,
        pointer: Pointer,
        tree: Tree,
        leaves: Leaves,
        visit: &mut dyn FnMut(Row<'_>),
    ) -> Result<Visited, DiskError> {
        let (offset, len) = tree.regions.locate(pointer.page);
        let page = self.read(offset, len)?;
        let verifies = |used: usize| page.get(..used).is_some_and(|used| xxh3_128(used) == pointer.checksum);
        if let Some(leaf) = Leaf::parse(&page, tree.widths) {
            leaf.rows(&page, offset).for_each(visit);
            return Ok(if verifies(leaf.used()) { Visited::Leaf } else { Visited::Damaged });
        }
        let Some((children, _)) = parse_branch(&page, tree.widths).filter(|&(_, used)| verifies(used)) else {
            return Ok(Visited::Damaged);
        };
        let (mut below, mut has_leaves, mut has_damaged) = (Damage::None, false, false);
        for child in children {
            match self.visit_page(child, tree, leaves, visit)? {
                Visited::Leaf => has_leaves = true,
                Visited::Branch(damage) => below = below.max(damage),
                Visited::Damaged => has_damaged = true,
            }
            if has_leaves && leaves == Leaves::Sample {
                break;
            }
        }
        // The tree is balanced, so the siblings of a leaf are leaves.
        Ok(Visited::Branch(match (has_damaged, has_leaves) {
            (false, _) => below,
            (true, true) => Damage::Leaves,
            (true, false) => Damage::Unknown,
        }))
    }

    /// Visits the rows of everything that looks like a leaf, whether a tree still has it or not. `visit` returns whether
    /// a row is intact. The scan passes over the rest of such a leaf, so that an event's data is not taken for a page.
    pub(super) fn scan(&self, widths: Widths, visit: &mut dyn FnMut(Row<'_>) -> bool) -> Result<(), DiskError> {
        let mut offset = PAGE_BYTES as u64;
        while offset < self.len {
            let mut passed = PAGE_BYTES;
            if let Some(leaf) =
                Leaf::parse(&self.read(offset, PAGE_BYTES)?, widths).filter(|it| it.used() <= LARGEST_LEAF)
                && leaf.rows(&self.read(offset, leaf.used())?, offset).map(&mut *visit).filter(|&it| it).count() > 0
            {
                passed = leaf.used().next_multiple_of(PAGE_BYTES);
            }
            offset += passed as u64;
        }
        Ok(())
    }

    /// Reads `len` bytes, or as many as the file has.
    pub(super) fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(self.len.saturating_sub(offset)).map_or(len, |left| left.min(len))];
        if !bytes.is_empty() {
            (self.read_at)(offset, &mut bytes)?;
        }
        Ok(bytes)
    }
}

impl Regions {
    /// The offset and size of a page. Its number has an index in 20 bits, a region in 20 more, and its order at the top.
    fn locate(self, page: u64) -> (u64, usize) {
        let (order, region) = (page >> 59, (page >> 20) & 0xf_ffff);
        let index = (page & (0xf_ffff >> order)) << order;
        let pages_before = 1 + region * (self.header_pages + self.data_pages) + self.header_pages + index;
        (pages_before.saturating_mul(PAGE_BYTES as u64), PAGE_BYTES << order)
    }
}

/// Where the keys and then the values of a leaf begin and end.
struct Leaf {
    bounds: Vec<usize>,
}

impl Leaf {
    fn parse(mut page: &[u8], widths: Widths) -> Option<Self> {
        let count = read_count(&mut page, LEAF)?;
        let lists = [widths.key, widths.value].iter().filter(|width| width.is_none()).count();
        let mut bounds = vec![4 + lists * count * size_of::<u32>()];
        for width in iter::repeat_n(widths.key, count).chain(iter::repeat_n(widths.value, count)) {
            let start = *bounds.last()?;
            let end = match width {
                Some(width) => start + width,
                None => page.try_get_u32_le().ok()? as usize,
            };
            bounds.push((end >= start).then_some(end)?);
        }
        Some(Self { bounds })
    }

    /// How many bytes of its page it takes.
    fn used(&self) -> usize {
        self.bounds.last().copied().unwrap_or_default()
    }

    fn rows<'a>(&self, page: &'a [u8], offset: u64) -> impl Iterator<Item = Row<'a>> {
        let parts = self.bounds.windows(2).map(|bounds| bounds[0]..bounds[1]);
        parts.clone().zip(parts.skip(self.bounds.len() / 2)).filter_map(move |(key, value)| {
            Some(Row { offset: offset + value.start as u64, key: page.get(key)?, value: page.get(value)? })
        })
    }
}

/// A branch's children, and how many bytes of its page it takes.
fn parse_branch(page: &[u8], widths: Widths) -> Option<(Vec<Pointer>, usize)> {
    let keys = read_count(&mut &*page, BRANCH)?;
    let (checksums, mut rest) = page.get(8..)?.split_at_checked((keys + 1) * size_of::<u128>())?;
    let child = |checksum: &[u8; 16]| {
        Some(Pointer { page: rest.try_get_u64_le().ok()?, checksum: u128::from_le_bytes(*checksum) })
    };
    let children = checksums.as_chunks().0.iter().map(child).collect::<Option<_>>()?;
    let used = match widths.key {
        Some(width) => page.len() - rest.len() + keys * width,
        None => rest.get((keys - 1) * size_of::<u32>()..)?.try_get_u32_le().ok()? as usize,
    };
    Some((children, used))
}

/// Reads the start of a page of this kind, and returns its number of keys.
fn read_count(page: &mut &[u8], kind: u8) -> Option<usize> {
    let [found, _, low, high] = page.try_get_u32_le().ok()?.to_le_bytes();
    Some(usize::from(u16::from_le_bytes([low, high]))).filter(|&count| found == kind && count > 0)
}

fn parse_header(header: &[u8]) -> Option<Commit> {
    let flags = *header.strip_prefix(MAGIC)?.first()?;
    let pages_at = |offset: usize| header.get(offset..)?.try_get_u32_le().ok().map(u64::from);
    let regions = Regions { header_pages: pages_at(16)?, data_pages: pages_at(20)? };
    let (slot, checksum) = header.get(SLOTS[usize::from(flags & SECOND_SLOT_FLAG)].clone())?.split_last_chunk()?;
    if slot[0] != FILE_FORMAT || xxh3_128(slot) != u128::from_le_bytes(*checksum) {
        return None;
    }
    let tree = |flag: usize, root: usize| {
        Some(Tree { root: (slot[flag] != 0).then_some(parse_root(&slot[root..])?), widths: Widths::default(), regions })
    };
    Some(Commit { is_two_phase: flags & TWO_PHASE_FLAG != 0, user_tables: tree(1, 8)?, system_tables: tree(2, 40)? })
}

/// Reads a table's definition. After its kind and length come its root and two widths, each behind a flag.
fn parse_table(definition: &[u8], regions: Regions) -> Option<Tree> {
    let flagged = |offset: usize| definition.get(offset..)?.split_first();
    let width = |offset| {
        let (&flag, mut width) = flagged(offset)?;
        Some(Some(width.try_get_u32_le().ok()? as usize).filter(|_| flag != 0))
    };
    let (&flag, root) = flagged(9)?;
    Some(Tree {
        root: (flag != 0).then_some(parse_root(root)?),
        widths: Widths { key: width(42)?, value: width(47)? },
        regions,
    })
}

fn parse_root(mut root: &[u8]) -> Option<Pointer> {
    Some(Pointer { page: root.try_get_u64_le().ok()?, checksum: root.try_get_u128_le().ok()? })
}
