//! An SMTP server on loopback that keeps what it is sent.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::eventually;

pub struct Smtp {
    pub port: u16,
    mails: Arc<Mutex<Vec<SentMail>>>,
}

/// With each line that was folded or wrapped made whole.
#[derive(Clone, Debug)]
pub struct SentMail(pub String);

impl Default for Smtp {
    fn default() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let smtp = Self { port: listener.local_addr().unwrap().port(), mails: Arc::default() };

        let mails = Arc::clone(&smtp.mails);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // A daemon may be killed in the middle of a mail.
                let _ = serve(&client, &mails);
            }
        });
        smtp
    }
}

impl Smtp {
    pub fn mails(&self) -> Vec<SentMail> {
        self.mails.lock().unwrap().clone()
    }

    /// Waits for the first mail that has `text`.
    #[track_caller]
    pub fn mail_with(&self, text: &str) -> SentMail {
        eventually(&format!("a mail with {text:?}"), || {
            self.mails().into_iter().find(|mail| mail.0.contains(text))
        })
    }
}

impl SentMail {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.0)).trim()
    }
}

fn serve(mut client: &TcpStream, mails: &Mutex<Vec<SentMail>>) -> io::Result<()> {
    let mut lines = BufReader::new(client).lines();
    client.write_all(b"220 ready\r\n")?;

    while let Some(command) = lines.next().transpose()? {
        if command == "DATA" {
            client.write_all(b"354 go on\r\n")?;
            let data = lines.by_ref().map_while(Result::ok).take_while(|line| line != ".");
            let mail = data.collect::<Vec<_>>().join("\n").replace("=\n", "").replace("\n ", " ");
            mails.lock().unwrap().push(SentMail(mail));
        }
        client.write_all(if command == "QUIT" { b"221 ok\r\n" } else { b"250 ok\r\n" })?;
    }
    Ok(())
}
