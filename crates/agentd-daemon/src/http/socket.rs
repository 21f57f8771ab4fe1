//! The socket, which serves the API to the daemon's own user.

use agentd_host::net::persistently;
use tokio::net::UnixListener;

use super::connection::serve_connection;
use super::requests::Caller;
use super::routes;
use super::state::Api;

pub async fn serve(listener: UnixListener, api: Api) {
    let routes = routes::for_socket().with_state(api);
    let own_uid = nix::unistd::geteuid().as_raw();
    loop {
        let (stream, _) = persistently(|| listener.accept()).await;
        // The socket's mode says the same, but someone may have changed it.
        match stream.peer_cred().map(|peer| peer.uid()) {
            Ok(uid) if uid == own_uid || uid == 0 => {
                let caller = Caller { uid, is_remote: false };
                tokio::spawn(serve_connection(stream, routes.clone(), caller));
            }
            _ => tracing::warn!(
                event = "api.stranger_refused",
                "another user connected to the socket"
            ),
        }
    }
}
