// Copies between a GPU's memory and the host's. Unlike the driver's, it is as cheap in a graph as any kernel.

constexpr int kMostParcels = 4;

GS_RECORD Parcels {
  Key* to[4];
  const Key* from[4];
  Index words[4];
};

// Each item is one parcel.
GS_KERNEL(256)
void carry(Block block, Parcels parcels) {
  GS_UNROLL for (int at = 0; at < kMostParcels; ++at)
    if (at == block.item)
      block.for_each(parcels.words[at], [&](Index i) { parcels.to[at][i] = parcels.from[at][i]; });
}
