package tmc.bank;

/** A row of the sender's table "orders". */
record Order(int id, int source, int target, long amount) {
}
