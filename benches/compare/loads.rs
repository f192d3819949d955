//! Work that a server meets in use: a large folder, many folders moving, and a real client.

use std::{cell::RefCell, collections::HashMap, path::Path};

use crate::{
    client::Connection,
    peers::rclone_for,
    process::output,
    site::{FILLING_CONNECTIONS, Site},
    timing::{Sample, Until, timed, timed_requests},
    work::{MOVING_CLIENTS, Result, Sizes},
};

/// Where a folder is, and where it goes next.
type Places = [String; 2];

pub struct Loads {
    site: Site,
    sizes: Sizes,
    /// By the number of files that they began with: each folder, and the number that it has now.
    large_folders: RefCell<HashMap<usize, (String, usize)>>,
    moving: RefCell<Vec<Places>>,
}

impl Loads {
    pub fn new(site: Site, sizes: Sizes) -> Self {
        Self { site, sizes, large_folders: RefCell::default(), moving: RefCell::default() }
    }

    /// A folder serves until it has grown by half.
    pub async fn put_among(&self, files: usize) -> Result<Sample> {
        let kept = self.large_folders.borrow_mut().remove(&files);
        let (folder, held) = match kept.filter(|&(_, held)| held < files + files / 2) {
            Some(kept) => kept,
            None => {
                let filling = Site { connections: FILLING_CONNECTIONS, ..self.site };
                (filling.filled_folder(files).await?, files)
            }
        };
        let (folders, round) = ([folder], Until::Elapsed(self.sizes.round_time));
        let sample = self.site.put_files_from(held, &folders, round).await?;
        let [folder] = folders;
        self.large_folders.borrow_mut().insert(files, (folder, held + sample.count));
        Ok(sample)
    }

    /// Each client moves its own folder to and fro between two parents.
    pub async fn move_folders(&self) -> Result<Sample> {
        let mut moving = self.moving.take();
        while moving.len() < MOVING_CLIENTS {
            let tree = self.site.new_folder("/").await?;
            let here = self.site.new_folder(&self.site.new_folder(&tree).await?).await?;
            moving.push([here, self.site.new_folder(&tree).await? + "moved/"]);
        }
        let connections = Site { connections: MOVING_CLIENTS, ..self.site }.connect_all().await?;
        let next = async |(connection, places): &mut (Connection, &mut Places), _| {
            connection.transfer("MOVE", &places[0], &places[1]).await?;
            places.reverse();
            Ok(())
        };
        let clients = connections.into_iter().zip(&mut moving);
        let sample = timed_requests(clients, Until::Elapsed(self.sizes.round_time), next).await?;
        for [here, left] in &moving {
            self.site.call("PROPFIND", here, "Depth: 0\r\n").await?;
            self.site.check_gone(left).await?;
        }
        self.moving.replace(moving);
        Ok(sample)
    }

    pub async fn copy_tree(&self) -> Result<Sample> {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let target = format!(":webdav:{}", self.site.new_folder("/").await?);
        let [copy, check] = [&["copy"][..], &["check", "--download", "--quiet"]].map(|words| {
            let mut command = rclone_for(self.site.address)?;
            command.args(words).arg(&source).arg(&target);
            Result::Ok(command)
        });
        let sample = timed(async { output(&mut copy?) }).await?;
        output(&mut check?).and(Ok(sample))
    }
}
