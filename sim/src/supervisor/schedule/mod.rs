//! Which thread runs next, and how much virtual time its turn takes.

pub mod pace;
pub mod patience;
pub mod priorities;
pub mod replies;
pub mod turn;
