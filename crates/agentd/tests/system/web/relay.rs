//! A network between the browser and the daemon that can be made to fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::Site;

#[derive(Clone, Copy)]
pub enum Network {
    Works,
    /// A connection that is used meanwhile stays open, and silent for ever.
    Hangs,
    /// Requests arrive, and their connections close before the reply.
    LosesReplies,
}

pub struct Relay {
    /// The dashboard, with the token.
    pub link: String,
    network: Arc<Mutex<Network>>,
}

impl Relay {
    pub fn to(site: &Site) -> Self {
        let daemon_address =
            site.url.trim_start_matches("http://").trim_end_matches('/').to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = format!("http://{}/#token={}", listener.local_addr().unwrap(), site.token);
        let network = Arc::new(Mutex::new(Network::Works));

        let shared = Arc::clone(&network);
        thread::spawn(move || {
            for browser in listener.incoming().flatten() {
                let Ok(daemon) = TcpStream::connect(&daemon_address) else { continue };
                let mut from_browser = browser.try_clone().unwrap();
                let mut to_daemon = daemon.try_clone().unwrap();
                thread::spawn(move || std::io::copy(&mut from_browser, &mut to_daemon));

                let network = Arc::clone(&shared);
                thread::spawn(move || pass_replies(daemon, browser, &network));
            }
        });
        Self { link, network }
    }

    pub fn set(&self, network: Network) {
        *self.network.lock().unwrap() = network;
    }
}

fn pass_replies(mut daemon: TcpStream, mut browser: TcpStream, network: &Mutex<Network>) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = daemon.read(&mut buffer) {
        let network = *network.lock().unwrap();
        match network {
            Network::Works => drop(browser.write_all(&buffer[..length])),
            // The thread that passes on the requests keeps the connection open.
            Network::Hangs => return,
            Network::LosesReplies => break,
        }
    }
    let _ = browser.shutdown(Shutdown::Both);
}
