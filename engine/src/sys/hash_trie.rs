//! A hash table that only grows, shared without a lock.

use super::Chain;
use core::hash::{BuildHasher, Hash};
use rustc_hash::FxBuildHasher;

const CHILDREN: usize = 8;
/// Of the items with one hash, older ones than these are no longer found.
const NEWEST: usize = 8;

/// Each node holds the items of one hash, and the next digits of other hashes choose among its
/// children. So nothing ever moves, and a million items lie about five levels deep.
pub struct HashTrie<T, const ROOTS: usize = 16> {
    roots: [Slot<T>; ROOTS],
}

/// Has one node at most.
type Slot<T> = Chain<Node<T>>;

struct Node<T> {
    hash: u64,
    items: Chain<T>,
    children: [Slot<T>; CHILDREN],
}

/// The hash under which a trie keeps `key`. It does not resist an adversary.
#[inline]
pub fn hash_of(key: impl Hash) -> u64 {
    // Addresses differ in few bits, which the hasher alone leaves too regular.
    let hash = FxBuildHasher.hash_one(key);
    (hash ^ hash >> 32)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(32)
}

impl<T, const ROOTS: usize> Default for HashTrie<T, ROOTS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const ROOTS: usize> HashTrie<T, ROOTS> {
    pub const fn new() -> Self {
        Self {
            roots: [const { Chain::new() }; _],
        }
    }

    /// The slot that has the node of `hash`, or else the empty one where it belongs.
    #[inline]
    fn slot(&self, hash: u64) -> (&Slot<T>, Option<&Node<T>>) {
        let mut slot = &self.roots[hash as usize % ROOTS];
        let mut digits = hash / ROOTS as u64;
        loop {
            match slot.iter().next() {
                Some(node) if node.hash != hash => {
                    slot = &node.children[digits as usize % CHILDREN]
                }
                node => return (slot, node),
            }
            digits /= CHILDREN as u64;
        }
    }

    /// The newest item with this hash that `is_wanted`.
    #[inline]
    pub fn find(&self, hash: u64, mut is_wanted: impl FnMut(&T) -> bool) -> Option<&T> {
        let mut items = self.slot(hash).1?.items.iter().take(NEWEST);
        items.find(|item| is_wanted(item))
    }

    /// Adds `item` and returns it, unless the trie has a twin of it, which is then returned.
    /// `None` means that memory is exhausted.
    pub fn insert(&self, hash: u64, item: T, are_twins: impl Fn(&T, &T) -> bool) -> Option<&T> {
        loop {
            match self.slot(hash) {
                (_, Some(node)) => return node.items.insert(item, NEWEST, are_twins),
                (empty, None) => {
                    let node = Node {
                        hash,
                        items: Chain::new(),
                        children: [const { Chain::new() }; _],
                    };
                    empty.insert(node, 1, |_, _| true)?;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_find_what_any_of_them_added() {
        let trie = HashTrie::<u64>::new();
        // Pairs of numbers share a hash.
        let add = |number: u64| trie.insert(hash_of(number / 2), number, u64::eq).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..5000).for_each(|number| assert_eq!(*add(number), number)));
            }
        });
        for number in 0..6000 {
            let found = trie.find(hash_of(number / 2), |&item| item == number);
            assert_eq!(found.is_some(), number < 5000);
            assert!(found.is_none_or(|found| core::ptr::eq(found, add(number))));
        }
    }

    #[test]
    fn regular_addresses_lie_shallow() {
        fn depth(slot: &Slot<()>) -> usize {
            let deepest = |node: &Node<()>| node.children.iter().map(depth).max();
            slot.iter()
                .next()
                .and_then(deepest)
                .map_or(0, |below| below + 1)
        }
        for stride in [1u64, 0x5000, 1 << 21, 1 << 32] {
            let trie = HashTrie::<()>::new();
            for index in 0..10_000 {
                trie.insert(hash_of(index * stride), (), |_, _| true);
            }
            assert!(trie.roots.iter().all(|root| depth(root) <= 8), "{stride}");
        }
    }
}
