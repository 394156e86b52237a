//! Which jumps of a function to count, so that every loop passes one of them.
//!
//! Every loop has a jump that leads backwards, through a table, or into another function. Most
//! backward branches only return from a side path, and their loop is counted by another.

use iced_x86::Instruction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::instructions::{falls_through, is_jump, is_table_jump};

/// The search for needless counts is quadratic, so it ends after so many visits to a block.
const MOST_VISITS: usize = 1 << 23;

/// The index of the instruction at `address`.
pub fn index_of(code: &[Instruction], address: u64) -> Option<usize> {
    code.binary_search_by_key(&address, Instruction::ip).ok()
}

/// For each node, a number that it shares with those that it can both reach and be reached by.
pub fn cycles(count: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, 2 * count);
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.map(|(from, to)| (from as u32, to as u32)));
    let mut cycles = vec![0; count];
    for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        members.into_iter().for_each(|node| cycles[node.index()] = number);
    }
    cycles
}

/// For each instruction, whether it is such a jump. A table may lead anywhere, even back to its own jump.
pub fn counted_jumps(code: &[Instruction], counts_exit: impl Fn(u64) -> bool) -> Vec<bool> {
    let target = |it: &Instruction| is_jump(it).then(|| index_of(code, it.near_branch_target()))?;
    let targets = Vec::from_iter(code.iter().map(target));
    let mut counted = Vec::from_iter(code.iter().zip(&targets).map(|(it, target)| {
        is_table_jump(it) || is_jump(it) && target.is_none() && counts_exit(it.near_branch_target())
    }));
    let mut blocks = Blocks::of(code, &targets);
    let mut backward = blocks.cut_backward_jumps();
    // Where either of two jumps would do, the longer has more room for its patch.
    backward.sort_by_key(|&(block, _)| code[blocks.ends[block]].len());
    for (block, target) in backward {
        if blocks.may_reach(target, block) {
            counted[blocks.ends[block]] = true;
        } else {
            blocks.successors[block][1] = Some(target);
        }
    }
    counted
}

/// Runs of instructions that are entered at the first and left at the last.
struct Blocks {
    /// The index of each one's last instruction.
    ends: Vec<usize>,
    /// The next block, and the target of its jump.
    successors: Vec<[Option<usize>; 2]>,
    cycles: Vec<usize>,
    /// The last search that came by each.
    marks: Vec<usize>,
    visits: usize,
}

impl Blocks {
    fn of(code: &[Instruction], targets: &[Option<usize>]) -> Self {
        let mut is_end = Vec::from_iter(code.iter().map(|it| is_jump(it) || !falls_through(it)));
        for start in targets.iter().flatten().chain([&code.len()]).filter(|&&start| start > 0) {
            is_end[start - 1] = true;
        }
        let ends = Vec::from_iter((0..code.len()).filter(|&index| is_end[index]));
        let successors = Vec::from_iter(ends.iter().enumerate().map(|(block, &end)| {
            let goes_on = falls_through(&code[end]) && block + 1 < ends.len();
            let target = targets[end].map(|target| ends.partition_point(|&end| end < target));
            [goes_on.then_some(block + 1), target]
        }));
        let edges = (0..)
            .zip(&successors)
            .flat_map(|(from, both)| both.iter().flatten().map(move |&to| (from, to)));
        let cycles = cycles(ends.len(), edges);
        Self { marks: vec![0; ends.len()], ends, successors, cycles, visits: 0 }
    }

    /// Takes out those that lie in a loop, and gives each one's block and target.
    fn cut_backward_jumps(&mut self) -> Vec<(usize, usize)> {
        let cut = |block: usize| {
            let closes_loop =
                |&mut to: &mut usize| to <= block && self.cycles[to] == self.cycles[block];
            Some((block, self.successors[block][1].take_if(closes_loop)?))
        };
        (0..self.ends.len()).filter_map(cut).collect()
    }

    fn may_reach(&mut self, from: usize, goal: usize) -> bool {
        let (mut pending, search) = (vec![from], self.visits + 1);
        while let Some(block) = pending.pop() {
            self.visits += 1;
            if block == goal || self.visits > MOST_VISITS {
                return true;
            }
            for next in self.successors[block].into_iter().flatten() {
                let is_in_loop = self.cycles[next] == self.cycles[goal];
                if is_in_loop && std::mem::replace(&mut self.marks[next], search) != search {
                    pending.push(next);
                }
            }
        }
        false
    }
}
