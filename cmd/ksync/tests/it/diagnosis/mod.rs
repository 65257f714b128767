//! Root causes: the scenarios, the commands, and what the controller records.

mod beforehand;
mod commands;
mod manual;
mod recorded;
mod scenario;
mod stage;
mod suite;
