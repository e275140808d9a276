//! New ids and ranks.

/// Gives a random number that is not zero.
pub type Random = Box<dyn Fn() -> u64>;

/// Each rank that it gives is above every rank in any record.
pub struct Ids {
    random: Random,
    last_order: u64,
}

impl Ids {
    pub fn new(random: Random, last_order: u64) -> Ids {
        Ids { random, last_order }
    }

    pub fn random(&self) -> u64 {
        (self.random)()
    }

    pub fn uuid(&self) -> String {
        let bits: u128 = u128::from(self.random()) << 64 | u128::from(self.random());
        uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid().to_string()
    }

    pub(crate) fn take_order(&mut self) -> u64 {
        self.last_order += 1;
        self.last_order
    }

    /// For a record from elsewhere, which has this rank.
    pub(crate) fn skip_to(&mut self, order: u64) {
        self.last_order = self.last_order.max(order);
    }
}
