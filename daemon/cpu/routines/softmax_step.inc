/* One step of an online softmax, for the type Real. Scores are by key and then by query, so that
   every loop runs along the queries and vectorises. */

static void TYPED(start)(const struct attention_job *job)
{
    Real *peak = job->peak, *mass = job->mass;
    for (uint32_t q = 0; q < job->count; q++) {
        peak[q] = (Real)-INFINITY;
        mass[q] = 0;
    }
    memset(job->totals, 0, sizeof(Real) * job->count * job->sizes.value_width);
}

/* What the mask adds to the scores of the job's query `q`, for at most STEP_KEYS keys. */
static void TYPED(read_biases)(const struct attention_job *job, size_t q, struct keys keys,
                               Real *restrict biases)
{
    enum dtype dtype = job->tile->routine->arrays[ATTENTION_MASK].dtype;
    uint32_t width = job->mask_sizes.keys, count = MIN(keys.count, width);
    const char *row = job->mask + (q * width + keys.first % width) * dtype_size(dtype);
    if (dtype == DTYPE_BOOL)
        for (uint32_t k = 0; k < count; k++)
            biases[k] = row[k] ? 0 : (Real)-INFINITY;
    else
        routine_convert(biases, job->dtype, row, dtype, count);
    for (uint32_t k = count; k < keys.count; k++)
        biases[k] = biases[0];
}

/* For a mask that all queries share: the keys from the first that it shows to the last. */
static struct keys TYPED(trim)(const struct attention_job *job)
{
    Real biases[STEP_KEYS];
    struct keys shown = {0};
    for (uint32_t first = 0; first < job->key_limit; first += STEP_KEYS) {
        struct keys keys = {first, MIN(STEP_KEYS, job->key_limit - first)};
        TYPED(read_biases)(job, 0, keys, biases);
        for (uint32_t k = 0; k < keys.count; k++)
            if (biases[k] != (Real)-INFINITY) {
                shown.first = shown.count ? shown.first : first + k;
                shown.count = first + k + 1 - shown.first;
            }
    }
    return shown;
}

/* A hidden key's own score does not count, though it be NaN. */
static inline Real TYPED(biased)(Real score, Real bias)
{
    Real sum = score + bias;
    return bias == (Real)-INFINITY ? bias : sum;
}

/* Scales the scores, and adds the mask to them. */
static void TYPED(add_biases)(const struct attention_job *job, struct keys keys)
{
    Real scale = (Real)job->tile->numbers[0], *restrict scores = job->scores;
    Real biases[STEP_KEYS];
    size_t count = job->count;
    if (job->mask_sizes.queries == 1) {
        TYPED(read_biases)(job, 0, keys, biases);
        for (size_t k = 0; k < keys.count; k++)
            for (size_t q = 0; q < count; q++)
                scores[k * count + q] = TYPED(biased)(scores[k * count + q] * scale, biases[k]);
        return;
    }
    for (size_t q = 0; q < count; q++) {
        TYPED(read_biases)(job, q, keys, biases);
        for (size_t k = 0; k < keys.count; k++)
            scores[k * count + q] = TYPED(biased)(scores[k * count + q] * scale, biases[k]);
    }
}

/* Scales and masks the scores, and raises `peak` to them. */
static void TYPED(mask)(const struct attention_job *job, struct keys keys, Real *restrict peak)
{
    Real scale = job->mask ? 1 : (Real)job->tile->numbers[0];
    size_t count = job->count;
    if (job->mask)
        TYPED(add_biases)(job, keys);
    for (uint32_t k = 0; k < keys.count; k++) {
        Real *restrict scores = (Real *)job->scores + k * count;
        uint32_t key = keys.first + k;
        size_t q = 0;
        while (job->sizes.causal && job->first + q < key)
            scores[q++] = (Real)-INFINITY;
        for (; q < count; q++) {
            scores[q] *= scale;
            peak[q] = scores[q] > peak[q] ? scores[q] : peak[q];
        }
    }
}

/* Makes weights of the scores, and brings what came before to the same base. */
static void TYPED(soften)(const struct attention_job *job, struct keys keys)
{
    Real *restrict peak = job->peak, *restrict mass = job->mass, *restrict scores = job->scores;
    Real base[TILE_QUERIES];
    size_t count = job->count, width = job->sizes.value_width;
    memcpy(base, peak, sizeof(Real) * count);
    TYPED(mask)(job, keys, base);
    for (size_t q = 0; q < count; q++) {
        if (base[q] > peak[q]) {
            Real decay = (Real)exp((double)(peak[q] - base[q]));
            Real *totals = (Real *)job->totals + q * width;
            for (size_t d = 0; d < width; d++)
                totals[d] *= decay;
            mass[q] *= decay;
            peak[q] = base[q];
        }
        /* While every score is -inf, subtracting that would give NaN. */
        base[q] = peak[q] == (Real)-INFINITY ? 0 : peak[q];
    }
    for (size_t k = 0; k < keys.count; k++)
        for (size_t q = 0; q < count; q++) {
            Real gap = scores[k * count + q] - base[q];
            scores[k * count + q] = gap < LEAST_GAP ? (Real)-INFINITY : gap;
        }
    routine_loops()->element[OP_EXP][job->dtype](job->weights, scores, NULL, NULL,
                                                 keys.count * count);
    const Real *restrict weights = job->weights;
    /* Summed apart, as the totals are: a large mass would round small weights away one by one. */
    Real step_mass[TILE_QUERIES] = {0};
    for (size_t k = 0; k < keys.count; k++)
        for (size_t q = 0; q < count; q++)
            step_mass[q] += weights[k * count + q];
    for (size_t q = 0; q < count; q++)
        mass[q] += step_mass[q];
}

static void TYPED(finish)(const struct attention_job *job)
{
    const Real *mass = job->mass;
    Real *totals = job->totals;
    size_t width = job->sizes.value_width;
    for (size_t q = 0; q < job->count; q++) {
        Real factor = mass[q] == 0 ? 0 : 1 / mass[q];
        for (size_t d = 0; d < width; d++)
            totals[q * width + d] *= factor;
    }
}

static const struct softmax TYPED(softmax) = {TYPED(start), TYPED(trim), TYPED(soften),
                                              TYPED(finish)};

#undef Real
#undef TYPE_NAME
#undef LEAST_GAP
