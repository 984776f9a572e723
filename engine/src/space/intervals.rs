//! A persistent map of address ranges: a change copies one path and leaves the clones of the map
//! whole, so readers need no lock. It is a B-tree, whose lookups touch few cache lines.

use crate::elf::Extent;
use alloc::sync::Arc;
use arrayvec::ArrayVec;

const WIDTH: usize = 16;

/// Ranges may overlap or be equal. Each has a serial number of its own. Changes allocate.
#[derive(Clone)]
pub struct Intervals<T>(Option<Arc<Node<T>>>);

#[derive(Clone)]
pub struct Interval<T> {
    pub extent: Extent,
    pub serial: u64,
    pub value: T,
}

/// The start and the serial number.
type Order = (u64, u64);

/// A node is split when it is full, and removed when it is empty.
#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "leaves are most nodes, and a box would cost a load"
)]
enum Node<T> {
    Leaf(ArrayVec<Interval<T>, WIDTH>),
    Branch(ArrayVec<Child<T>, WIDTH>),
}

#[derive(Clone)]
struct Child<T> {
    first: Order,
    /// The highest end of any range in it.
    reach: u64,
    node: Arc<Node<T>>,
}

impl<T> Interval<T> {
    fn order(&self) -> Order {
        (self.extent.address, self.serial)
    }
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Intervals<T> {
    /// Of the ranges that hold `address`, the one that starts last, and of those the newest.
    /// Takes logarithmic time, and does not allocate.
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Interval<T>> {
        self.0.as_ref()?.find(address)
    }

    pub fn insert(&mut self, interval: Interval<T>) {
        let root = (self.0).get_or_insert_with(|| Arc::new(Node::Leaf(ArrayVec::new())));
        if let Some(upper) = Arc::make_mut(root).insert(interval) {
            let halves = [root.clone(), upper].into_iter().filter_map(Child::of);
            *root = Arc::new(Node::Branch(halves.collect()));
        }
    }

    /// Removes the range that has this start and serial number, if there is one.
    pub fn remove(&mut self, start: u64, serial: u64) {
        let Some(root) = &mut self.0 else { return };
        Arc::make_mut(root).remove((start, serial));
        while let Node::Branch(children) = &**root
            && let [only] = &children[..]
        {
            *root = only.node.clone();
        }
    }
}

impl<T> Child<T> {
    /// `None` for an empty node.
    fn of(node: Arc<Node<T>>) -> Option<Self> {
        let (first, reach) = match &*node {
            Node::Leaf(all) => (
                all.first()?.order(),
                all.iter().map(|it| it.extent.end()).max()?,
            ),
            Node::Branch(all) => (all.first()?.first, all.iter().map(|it| it.reach).max()?),
        };
        Some(Self { first, reach, node })
    }
}

impl<T: Clone> Node<T> {
    /// Only the last child that starts early enough can be entered in vain.
    fn find(&self, address: u64) -> Option<&Interval<T>> {
        match self {
            Self::Leaf(all) => all.iter().rfind(|it| it.extent.contains(address)),
            Self::Branch(all) => {
                let may_hold = |it: &&Child<T>| it.first.0 <= address && address < it.reach;
                let mut children = all.iter().rev().filter(may_hold);
                children.find_map(|child| child.node.find(address))
            }
        }
    }

    /// Returns the upper half, if the node had to be split.
    fn insert(&mut self, interval: Interval<T>) -> Option<Arc<Self>> {
        let order = interval.order();
        let upper = match self {
            Self::Leaf(all) => {
                all.insert(all.partition_point(|it| it.order() < order), interval);
                Self::Leaf(split_if_full(all)?)
            }
            Self::Branch(all) => {
                change_child(all, order, |child| child.insert(interval));
                Self::Branch(split_if_full(all)?)
            }
        };
        Some(Arc::new(upper))
    }

    fn remove(&mut self, order: Order) {
        match self {
            Self::Leaf(all) => all.retain(|it| it.order() != order),
            Self::Branch(all) => change_child(all, order, |child| {
                child.remove(order);
                None
            }),
        }
    }
}

/// Changes the child in which `order` belongs. `change` may give a new one to follow it.
fn change_child<T: Clone>(
    all: &mut ArrayVec<Child<T>, WIDTH>,
    order: Order,
    change: impl FnOnce(&mut Node<T>) -> Option<Arc<Node<T>>>,
) {
    let index = all
        .partition_point(|it| it.first <= order)
        .saturating_sub(1);
    let mut node = all.remove(index).node;
    let next = change(Arc::make_mut(&mut node));
    for child in next.into_iter().chain([node]).filter_map(Child::of) {
        all.insert(index, child);
    }
}

fn split_if_full<T>(all: &mut ArrayVec<T, WIDTH>) -> Option<ArrayVec<T, WIDTH>> {
    all.is_full().then(|| all.drain(WIDTH / 2..).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_agree(map: &Intervals<()>, list: &[Interval<()>], address: u64) {
        let holders = list.iter().filter(|it| it.extent.contains(address));
        assert_eq!(
            map.find(address).map(Interval::order),
            holders.map(Interval::order).max()
        );
    }

    #[test]
    fn agrees_with_a_list_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut list) = (Intervals::default(), Vec::<Interval<()>>::new());
        let mut clones = Vec::new();
        for serial in 0..6000 {
            // It grows, and then shrinks to nothing.
            if random.u64(..5) < 1 + serial / 1500 && !list.is_empty() {
                let gone = list.swap_remove(random.usize(..list.len()));
                map.remove(gone.extent.address, gone.serial);
            } else {
                let longest = if random.u8(..50) == 0 { 2000 } else { 10 };
                let extent = Extent {
                    address: random.u64(..8000),
                    size: random.u64(..longest),
                };
                let value = ();
                list.push(Interval {
                    extent,
                    serial,
                    value,
                });
                map.insert(Interval {
                    extent,
                    serial,
                    value,
                });
            }
            assert_agree(&map, &list, random.u64(..8000));
            clones.extend((serial % 500 == 0).then(|| (map.clone(), list.clone())));
        }
        for gone in list.drain(..) {
            map.remove(gone.extent.address, gone.serial);
        }
        clones.push((map, list));
        for (map, list) in clones {
            (0..8000)
                .step_by(7)
                .for_each(|address| assert_agree(&map, &list, address));
        }
    }
}
