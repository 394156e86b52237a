//! Builds the test programs and runs them under rdmasim.
