//! A persistent map of address ranges: a change copies one path and leaves the old version whole,
//! so readers need no lock. It is a treap, with priorities hashed from the serial numbers.

use crate::elf::Extent;
use alloc::sync::Arc;

/// Ranges may overlap or be equal. Each entry has a serial number of its own.
pub struct Intervals<T>(Option<Arc<Node<T>>>);

struct Node<T> {
    entry: Entry<T>,
    /// The highest end of any range in this subtree.
    reach: u64,
    left: Intervals<T>,
    right: Intervals<T>,
}

#[derive(Clone)]
pub struct Entry<T> {
    pub extent: Extent,
    pub serial: u64,
    pub value: T,
}

impl<T> Entry<T> {
    fn order(&self) -> (u64, u64) {
        (self.extent.address, self.serial)
    }

    fn priority(&self) -> u64 {
        let mix = |value: u64| (value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mix(mix(mix(self.serial)))
    }
}

impl<T> Clone for Intervals<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Intervals<T> {
    /// Of the entries that hold `address`, the one that starts last, and of those the newest.
    /// Takes logarithmic time, and neither allocates nor recurses.
    pub fn find(&self, address: u64) -> Option<&Entry<T>> {
        let (mut tree, mut last) = (self, None);
        while let Some(node) = &tree.0 {
            if node.entry.extent.address > address {
                tree = &node.left;
                continue;
            }
            if node.entry.extent.end() > address || node.left.reach() > address {
                last = Some(node);
            }
            tree = &node.right;
        }
        // Everything to the left starts early enough, so only the ends matter from here on.
        let mut node = last?;
        while node.entry.extent.end() <= address {
            node = node.left.0.as_ref()?;
            while node.right.reach() > address {
                node = node.right.0.as_ref()?;
            }
        }
        Some(&node.entry)
    }

    pub fn with(&self, entry: Entry<T>) -> Self {
        match &self.0 {
            Some(node) if node.entry.priority() > entry.priority() => {
                if entry.order() < node.entry.order() {
                    Self::join(node.left.with(entry), &node.entry, node.right.clone())
                } else {
                    Self::join(node.left.clone(), &node.entry, node.right.with(entry))
                }
            }
            _ => {
                let (left, right) = self.split(entry.order());
                Self::join(left, &entry, right)
            }
        }
    }

    /// The map without the entry that has this start and serial number.
    pub fn without(&self, start: u64, serial: u64) -> Self {
        let Some(node) = &self.0 else {
            return Self(None);
        };
        let Node {
            entry, left, right, ..
        } = &**node;
        match (start, serial).cmp(&entry.order()) {
            core::cmp::Ordering::Less => {
                Self::join(left.without(start, serial), entry, right.clone())
            }
            core::cmp::Ordering::Greater => {
                Self::join(left.clone(), entry, right.without(start, serial))
            }
            core::cmp::Ordering::Equal => left.followed_by(right),
        }
    }

    fn reach(&self) -> u64 {
        self.0.as_ref().map_or(0, |node| node.reach)
    }

    fn join(left: Self, entry: &Entry<T>, right: Self) -> Self {
        let reach = entry.extent.end().max(left.reach()).max(right.reach());
        Self(Some(Arc::new(Node {
            entry: entry.clone(),
            reach,
            left,
            right,
        })))
    }

    /// The entries before `order`, and the rest.
    fn split(&self, order: (u64, u64)) -> (Self, Self) {
        let Some(node) = &self.0 else {
            return (Self(None), Self(None));
        };
        if node.entry.order() < order {
            let (below, above) = node.right.split(order);
            (Self::join(node.left.clone(), &node.entry, below), above)
        } else {
            let (below, above) = node.left.split(order);
            (below, Self::join(above, &node.entry, node.right.clone()))
        }
    }

    fn followed_by(&self, later: &Self) -> Self {
        match (&self.0, &later.0) {
            (None, _) => later.clone(),
            (_, None) => self.clone(),
            (Some(low), Some(high)) if low.entry.priority() > high.entry.priority() => {
                Self::join(low.left.clone(), &low.entry, low.right.followed_by(later))
            }
            (_, Some(high)) => Self::join(
                self.followed_by(&high.left),
                &high.entry,
                high.right.clone(),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut list) = (Intervals::default(), Vec::<Entry<()>>::new());
        for serial in 0..3000 {
            if random.u8(0..5) < 2 && !list.is_empty() {
                let gone = list.swap_remove(random.usize(..list.len()));
                map = map.without(gone.extent.address, gone.serial);
            } else {
                let extent = Extent {
                    address: random.u64(..4000),
                    size: random.u64(..30),
                };
                list.push(Entry {
                    extent,
                    serial,
                    value: (),
                });
                map = map.with(Entry {
                    extent,
                    serial,
                    value: (),
                });
            }
            let address = random.u64(..4000);
            let holders = list.iter().filter(|entry| entry.extent.contains(address));
            assert_eq!(
                map.find(address).map(Entry::order),
                holders.map(Entry::order).max()
            );
        }
    }
}
