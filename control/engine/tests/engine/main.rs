//! The real engine on a fake machine, driven through its public interface as the shell drives it.

mod fake;
mod rules;
mod simulation;
