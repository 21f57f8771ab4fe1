//! The gateway, beside the same requests made directly and through tinyproxy. curl times itself.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use agentd_testkit::{Authority, Image, Process, Rig, Server, megabytes, scripted_model, until};
use axum::body::Body;
use axum::extract::Path;

use crate::timing::{bare_run, compare, report};

const HOST: &str = "host.containers.internal";

fn seconds(text: String) -> Duration {
    Duration::from_secs_f64(text.trim().parse().unwrap())
}

fn tinyproxy(rig: &Rig) -> (Process, u16) {
    let port = agentd_testkit::free_port();
    fs::write(
        rig.dir.join("tinyproxy.conf"),
        format!("Port {port}\nListen 127.0.0.1\nLogLevel Critical\n"),
    )
    .unwrap();
    let proxy = Process::spawn(
        Command::new("tinyproxy")
            .args(["-d", "-c"])
            .arg(rig.dir.join("tinyproxy.conf"))
            .stdout(Stdio::null()),
    );
    until("tinyproxy", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (proxy, port)
}

pub fn measure() {
    static MEGABYTE: [u8; 1_000_000] = [b'x'; 1_000_000];
    let download = async |Path(megabytes): Path<usize>| {
        Body::from_stream(futures_util::stream::iter(std::iter::repeat_n(
            Ok::<_, String>(&MEGABYTE[..]),
            megabytes,
        )))
    };
    let routes =
        scripted_model(Vec::new()).route("/download/{megabytes}", axum::routing::get(download));
    let mut rig = Rig::default();
    let authority = Authority::default();
    let plain = Server::start(routes.clone(), None);
    let model = Server::start(routes, Some(&authority));
    let (_proxy, proxy_port) = tinyproxy(&rig);
    let plain = plain.port;
    let model = model.port;
    let more = format!(
        r#"network = {{ allow = ["{HOST}:{plain}"] }}
        budget = {{ tokens = 1000000 }}
        credentials = [{{ name = "KEY", source = "KEY", hosts = ["{HOST}:{model}"] }}]"#
    );
    rig.env.insert("KEY", "sk-4eC39HqLyjWDarjtT1zdp7dc".into());
    rig.trust(&authority).profile("dev", Image::Host, &more).start();
    let inside = |script: &str| seconds(rig.run(script).output());
    let outside = |script: &str| seconds(rig.sh(script).text());

    let fetch = |more: &str, host: &str| {
        format!(
            "curl -fsS -o /dev/null -w '%{{time_total}}' {more} http://{host}:{plain}/download/1000"
        )
    };
    let through_tinyproxy =
        fetch(&format!("-p --noproxy '' -x 127.0.0.1:{proxy_port}"), "127.0.0.1");
    compare(
        "tunnelled download, 1 GB",
        "tinyproxy",
        5,
        || inside(&fetch("-p", HOST)),
        || outside(&through_tinyproxy),
    );
    compare(
        "tunnelled download, 1 GB",
        "direct",
        5,
        || inside(&fetch("-p", HOST)),
        || outside(&fetch("", "127.0.0.1")),
    );

    // Each call is the first of its session, so it pays for both handshakes. Both sides load one
    // authority.
    let call = |trust: &str, host: &str| {
        format!(
            r#"authority=/tmp/agentd-bench-$$
            sed '/END CERT/q' {trust} > $authority
            curl -fsS --cacert $authority -o /dev/null -w '%{{time_starttransfer}}' \
                -H "x-api-key: $KEY" --json '{{"model": "m", "stream": true}}' \
                https://{host}:{model}/v1/messages
            rm $authority"#
        )
    };
    let gained = || {
        inside(&call("$SSL_CERT_FILE", HOST))
            .saturating_sub(outside(&call("authority.pem", "localhost")))
    };
    compare("brokered streamed reply: added to the first byte", "R", 21, gained, bare_run);

    let peak = || megabytes(rig.pid(), "VmHWM");
    for (kind, url) in [
        ("tunnelled", format!("-p http://{HOST}:{plain}")),
        ("brokered", format!("https://{HOST}:{model}")),
    ] {
        let download = |megabytes: u32| {
            inside(&format!(
                "curl -fsS -o /dev/null -w '%{{time_total}}' {url}/download/{megabytes}"
            ))
        };
        download(50);
        let small_peak = peak();
        let taken = download(5000);
        let large_peak = peak();

        let what = format!("daemon's peak memory after 5 GB {kind}");
        let details = format!("{large_peak:.1} MB / {small_peak:.1} MB, in {taken:.1?}");
        report(&what, large_peak / small_peak, "after 50 MB", &details);
    }
}
