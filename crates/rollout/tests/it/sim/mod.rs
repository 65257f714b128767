//! A model of everything around `decide`: git, the API server, the watches and a driver.

mod answers;
mod driver;
mod git;
mod people;
mod server;
mod world;

pub(crate) use git::{File, Role};
pub(crate) use server::value_of;
pub(crate) use world::{Change, World, Write};
