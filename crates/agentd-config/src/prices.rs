//! `[prices]`.

use agentd_core::metering::{Price, Prices};

use crate::reader::{Table, number};

pub fn read(top: &mut Table) -> Prices {
    let prices = top.table("prices", "[prices]", |prices| {
        prices.named_tables("a price (a model's name with a dot needs quotes)", read_price)
    });
    Prices(prices.into_iter().flatten().collect())
}

fn read_price(table: &mut Table) -> Option<Price> {
    table.require(&["input", "output"]);
    let mut rate = |key| table.get(key, number(0.0..=1e9));
    let input = rate("input");
    let output = rate("output");
    let cache_read = rate("cache_read");
    let cache_write = rate("cache_write");
    let cache_write_1h = rate("cache_write_1h");
    let cache_write_12h = rate("cache_write_12h");

    let usual = Price::new(input?, output?);
    Some(Price {
        cache_read: cache_read.unwrap_or(usual.cache_read),
        cache_write: cache_write.unwrap_or(usual.cache_write),
        cache_write_1h: cache_write_1h.unwrap_or(usual.cache_write_1h),
        cache_write_12h: cache_write_12h.unwrap_or(usual.cache_write_12h),
        ..usual
    })
}
