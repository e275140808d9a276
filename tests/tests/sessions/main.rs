//! Sessions as their users meet them: the real CLI and client library, on real terminals, against real daemons.

mod activity;
mod attach;
mod bad_frames;
mod bad_input;
mod commands;
mod completions;
mod conventions;
mod daemons;
mod directories;
mod ended;
mod floods;
mod input;
mod job_control;
mod list;
mod messages;
mod notify;
mod processes;
mod programs;
mod queries;
mod recording;
mod repaint;
mod reports;
mod resizes;
mod restarts;
mod rig;
mod run;
mod search;
mod several;
#[path = "../support/mod.rs"]
mod support;
mod switch;
mod waits;
