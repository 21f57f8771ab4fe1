//! A scratch repository that reads another's objects, and writes only to itself.

use std::fs;
use std::path::Path;

use agentd_host::file;
use anyhow::Result;

use crate::command::Git;

/// Makes `folder` a bare repository that borrows the objects of the repository `lender`.
pub async fn init_borrowing(folder: &Path, lender: &Path, object_format: &str) -> Result<()> {
    let init = ["init", "-q", "--bare", "--template=", "--object-format", object_format];
    Git::isolated(folder).args(init).run().await?;

    let objects = lender.join("objects");
    fs::write(folder.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
    file::optional(fs::copy(lender.join("shallow"), folder.join("shallow")))?;
    Ok(())
}
