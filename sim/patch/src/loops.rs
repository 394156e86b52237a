//! Which jumps of a function to count, so that every loop passes one of them.
//!
//! Every loop has a jump that leads backwards, through a table, or into the middle of another
//! function. Most backward branches only return from a side path, and are in no loop.

use iced_x86::{FlowControl, Instruction};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::instructions::{falls_through, is_branch, is_padding, is_table_jump};

/// The index of the instruction at `address`.
pub fn index_of(code: &[Instruction], address: u64) -> Option<usize> {
    code.binary_search_by_key(&address, Instruction::ip).ok()
}

/// For each instruction, whether it is such a jump.
pub fn counted_jumps(code: &[Instruction], counts_exit: impl Fn(u64) -> bool) -> Vec<bool> {
    let target = |jump: &Instruction| match jump.flow_control() {
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
            index_of(code, jump.near_branch_target())
        }
        _ => None,
    };
    let targets: Vec<Option<usize>> = code.iter().map(target).collect();
    let cycles = cycles(code, &targets);
    let closes_loop = |index: usize| match targets[index] {
        Some(target) => target <= index && cycles[target] == cycles[index],
        None => counts_exit(code[index].near_branch_target()),
    };
    let mut counted =
        Vec::from_iter((0..code.len()).map(|i| is_branch(&code[i]) && closes_loop(i)));
    if code.iter().any(is_table_jump) {
        count_table_jumps(code, &targets, &mut counted);
    }
    counted
}

/// For each instruction, a number that it shares with those that it can both reach and be reached by.
fn cycles(code: &[Instruction], targets: &[Option<usize>]) -> Vec<u32> {
    let mut starts = vec![false; code.len() + 1];
    for (index, instruction) in code.iter().enumerate() {
        starts[index + 1] |= targets[index].is_some() || !falls_through(instruction);
        targets[index].inspect(|&target| starts[target] = true);
    }
    starts[0] = true;
    // Block 0 stands for any table, which may lead anywhere.
    let mut count = 0;
    let blocks = Vec::from_iter(starts.iter().map(|&starts| {
        count += u32::from(starts);
        count
    }));
    let mut graph = DiGraph::<(), ()>::with_capacity(count as usize + 1, 3 * count as usize);
    (0..=count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges((1..=count).map(|block| (0, block)));
    for (index, instruction) in code.iter().enumerate().filter(|&(index, _)| starts[index + 1]) {
        let next = falls_through(instruction).then(|| blocks[index + 1]);
        let jumps = targets[index].map(|target| blocks[target]);
        for to in [next, jumps, is_table_jump(instruction).then_some(0)].into_iter().flatten() {
            graph.add_edge(NodeIndex::from(blocks[index]), to.into(), ());
        }
    }
    let mut cycles = vec![0; count as usize + 1];
    for (number, members) in (0..).zip(kosaraju_scc(&graph)) {
        members.into_iter().for_each(|block| cycles[block.index()] = number);
    }
    blocks.into_iter().map(|block| cycles[block as usize]).collect()
}

/// Counts each table jump that a case can reach without being counted, as in a threaded interpreter.
/// A case is code that nothing else leads to.
fn count_table_jumps(code: &[Instruction], targets: &[Option<usize>], counted: &mut [bool]) {
    let reach = |mut pending: Vec<usize>, counted: &[bool]| {
        let mut reached = vec![false; code.len()];
        while let Some(index) = pending.pop() {
            if index < code.len() && !std::mem::replace(&mut reached[index], true) {
                pending.extend(falls_through(&code[index]).then_some(index + 1));
                pending.extend(targets[index].filter(|_| !counted[index]));
            }
        }
        reached
    };
    let from_start = reach(vec![0], &vec![false; code.len()]);
    let cases = (0..code.len()).filter(|&index| !from_start[index] && !is_padding(&code[index]));
    for (index, is_reached) in reach(cases.collect(), counted).into_iter().enumerate() {
        counted[index] |= is_reached && is_table_jump(&code[index]);
    }
}
