//! Answers the container's look-ups with loopback addresses. Nothing is asked of a real resolver.

use std::net::Ipv4Addr;
use std::sync::Arc;

use agentd_core::network::{Host, NetworkEvent};
use agentd_host::net::Datagram;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use crate::session::SessionGateway;

const TIME_TO_LIVE_SECONDS: u32 = 3600;

impl SessionGateway {
    pub(crate) async fn answer_lookups(self: Arc<Self>, mut lookups: BoxStream<'static, Datagram>) {
        while let Some(lookup) = lookups.next().await {
            if let Some(answer) = reply(&lookup.bytes, |host| self.address_for(host)) {
                (lookup.reply)(answer).await;
            }
        }
    }

    /// A name that will be refused gets one too, so that the refusal can say why.
    fn address_for(&self, host: Host) -> Option<Ipv4Addr> {
        let host = self.masked(host);
        let mut names = self.names.lock().unwrap();
        if names.assign(&host) {
            self.note(NetworkEvent::Lookup { name: host.clone() });
        }
        names.address_of(&host)
    }
}

fn reply(query: &[u8], address_for: impl FnOnce(Host) -> Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
    let question = query.questions.first()?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        match question.qname.to_string().parse().ok().and_then(address_for) {
            Some(address) => reply.answers.push(ResourceRecord::new(
                question.qname.clone(),
                CLASS::IN,
                TIME_TO_LIVE_SECONDS,
                RData::A(address.into()),
            )),
            None => *reply.rcode_mut() = RCODE::NameError,
        }
    }
    reply.build_bytes_vec_compressed().ok()
}
