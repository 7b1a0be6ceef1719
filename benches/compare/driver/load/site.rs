//! The directory that every web server is given.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;

use super::{Script, Traffic, Wire};

pub const FILE: &str = "download.txt";

/// Beside the driver.
pub fn root() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("site"))
}

pub fn make(traffic: Traffic) -> Result<()> {
    fs::create_dir_all(root()?)?;
    if traffic.wire == Wire::File {
        fs::write(root()?.join(FILE), Script::new(traffic).replies(0..1))?;
    }
    Ok(())
}
