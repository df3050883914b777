/* ColorMNIST's crops, and LeNet's two convolution blocks. See lenet_kernel.py.
 *
 * A vector holds one value from each of several images, so that 3 and 6 channels waste no lanes.
 * An image is paper x colour, so the first convolution is a one-channel filter for each image.
 */
#include <stddef.h>

#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8 /* vectors wider than the registers are slower than PyTorch */
#endif
#define PARTS (32 / LANES)
#define FOR(i, n) for (int i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 32") FOR(i, n)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int Ints __attribute__((vector_size(4 * LANES)));

/* What the backward pass needs from the forward pass, for LANES images. */
typedef struct {
    Floats colour[3], paper[32][32], first[6][28][28], pooled[6][14][14], second[16][10][10];
} Group;

int lanes(void) { return LANES; }
size_t group_floats(void) { return sizeof(Group) / sizeof(float); }

/* 1 - 2 / (e^2x + 1), with e^2x = 2^n e^r and a Taylor series for |r| < 0.35. */
static inline Floats tanh_of(Floats x) {
    const Floats zero = {0}, rounder = zero + 12582912.0f; /* 1.5 x 2^23 has no fraction bits */
    Ints sign = (Ints)x & ~0x7fffffff, size = (Ints)x ^ sign, large = (Floats)size > 10.0f;
    Floats twice = 2.0f * (Floats)((size & ~large) | ((Ints)(zero + 10.0f) & large));
    Floats shifted = twice * 1.44269504f + rounder;
    Floats r = twice - (shifted - rounder) * 0.69314718f, series = zero + 1.0f / 720;
    series = ((series * r + 1.0f / 120) * r + 1.0f / 24) * r + 1.0f / 6;
    series = ((series * r + 0.5f) * r + 1.0f) * r + 1.0f;
    Floats power = (Floats)(((Ints)shifted - (Ints)rounder + 127) << 23);
    return (Floats)((Ints)(1.0f - 2.0f / (series * power + 1.0f)) ^ sign);
}

#define POOL(map, y, x) \
    (0.25f * (map[2 * y][2 * x] + map[2 * y][2 * x + 1] + map[2 * y + 1][2 * x] + map[2 * y + 1][2 * x + 1]))

static float total(Floats lanes) {
    float sum = 0;
    FOR(lane, LANES) sum += lanes[lane];
    return sum;
}

/* Fill `out`, (images, 5, 5, 16). `papers` is (images, 32, 32), and `colours` is (images, 3). */
void forward(int groups, Group *saved, const float (*papers)[32][32], const float (*colours)[3],
             const float (*w1)[3][5][5], const float *b1, const float (*w2)[6][5][5],
             const float *b2, float (*out)[5][5][16]) {
    const Floats zero = {0};
    for (Group *g = saved; g < saved + groups; g++, papers += LANES, colours += LANES, out += LANES) {
        FOR(lane, LANES) FOR(c, 3) g->colour[c][lane] = colours[lane][c];
        FOR(y, 32) FOR(lane, LANES) FOR(x, 32) g->paper[y][x][lane] = papers[lane][y][x];
        FOR(o, 6) {
            Floats filter[5][5] = {0};
            FOR(c, 3) FOR(i, 5) FOR(j, 5) filter[i][j] += g->colour[c] * w1[o][c][i][j];
            FOR(y, 28) for (int left = 0; left < 28; left += 14) {
                Floats sum[14];
                UNROLLED(x, 14) sum[x] = zero + b1[o];
                FOR(i, 5) UNROLLED(x, 14) UNROLLED(j, 5)
                    sum[x] += g->paper[y + i][left + x + j] * filter[i][j];
                UNROLLED(x, 14) g->first[o][y][left + x] = tanh_of(sum[x]);
            }
            FOR(y, 14) FOR(x, 14) g->pooled[o][y][x] = POOL(g->first[o], y, x);
        }
        FOR(y, 10) FOR(o, 16) {
            Floats sum[10];
            UNROLLED(x, 10) sum[x] = zero + b2[o];
            FOR(c, 6) FOR(i, 5) UNROLLED(j, 5) UNROLLED(x, 10)
                sum[x] += g->pooled[c][y + i][x + j] * w2[o][c][i][j];
            UNROLLED(x, 10) g->second[o][y][x] = tanh_of(sum[x]);
        }
        FOR(y, 5) FOR(x, 5) FOR(o, 16) {
            Floats mean = POOL(g->second[o], y, x);
            FOR(lane, LANES) out[lane][y][x][o] = mean[lane];
        }
    }
}

/* Given the gradient of `out`, fill those of the four parameters. */
void backward(int groups, const Group *saved, const float (*d_out)[5][5][16],
              const float (*w2)[6][5][5], float (*d_w1)[3][5][5], float *d_b1,
              float (*d_w2)[6][5][5], float *d_b2) {
    Floats lanes_w1[6][3][5][5] = {0}, lanes_b1[6] = {0}, lanes_w2[16][6][5][5] = {0}, lanes_b2[16] = {0};
    Floats d_second[16][10][10];
    for (const Group *g = saved; g < saved + groups; g++, d_out += LANES) {
        FOR(o, 16) FOR(y, 5) FOR(x, 5) {
            Floats share;
            FOR(lane, LANES) share[lane] = 0.25f * d_out[lane][y][x][o];
            FOR(i, 2) FOR(j, 2) {
                Floats a = g->second[o][2 * y + i][2 * x + j];
                lanes_b2[o] += d_second[o][2 * y + i][2 * x + j] = share * (1.0f - a * a);
            }
        }
        FOR(c, 6) {
            for (int o = 0; o < 16; o += 2) FOR(i, 5) {
                Floats sum[2][5] = {0};
                FOR(y, 10) UNROLLED(x, 10) UNROLLED(k, 2) UNROLLED(j, 5)
                    sum[k][j] += d_second[o + k][y][x] * g->pooled[c][y + i][x + j];
                UNROLLED(k, 2) UNROLLED(j, 5) lanes_w2[o + k][c][i][j] += sum[k][j];
            }
            Floats d_filter[5][5] = {0};
            FOR(y, 14) {
                Floats d_pooled[14] = {0}, d_first[2][28];
                for (int i = y < 10 ? 0 : y - 9; i < 5 && i <= y; i++)
                    FOR(o, 16) UNROLLED(j, 5) UNROLLED(x, 10)
                        d_pooled[x + j] += d_second[o][y - i][x] * w2[o][c][i][j];
                FOR(k, 2) UNROLLED(x, 28) {
                    Floats a = g->first[c][2 * y + k][x];
                    lanes_b1[c] += d_first[k][x] = 0.25f * d_pooled[x / 2] * (1.0f - a * a);
                }
                FOR(i, 5) {
                    Floats sum[2][5] = {0};
                    UNROLLED(x, 28) UNROLLED(k, 2) UNROLLED(j, 5)
                        sum[k][j] += d_first[k][x] * g->paper[2 * y + k + i][x + j];
                    UNROLLED(j, 5) d_filter[i][j] += sum[0][j] + sum[1][j];
                }
            }
            FOR(k, 3) FOR(i, 5) FOR(j, 5) lanes_w1[c][k][i][j] += d_filter[i][j] * g->colour[k];
        }
    }
    FOR(o, 6) d_b1[o] = total(lanes_b1[o]);
    FOR(o, 16) d_b2[o] = total(lanes_b2[o]);
    FOR(o, 6) FOR(c, 3) FOR(i, 5) FOR(j, 5) d_w1[o][c][i][j] = total(lanes_w1[o][c][i][j]);
    FOR(o, 16) FOR(c, 6) FOR(i, 5) FOR(j, 5) d_w2[o][c][i][j] = total(lanes_w2[o][c][i][j]);
}

/* Bicubic weights for output pixel `i` of 32, as in grid_sample. Returns the first of four taps. */
static int cubic_taps(float scale, float centre, int i, float *weights) {
    float position = ((scale * ((2 * i + 1) / 32.0f - 1) + centre + 1) * 28 - 1) / 2;
    int below = (int)(position + 8) - 8;
    float t = position - below, s = 1 - t, outer = -0.75f * t * s;
    weights[0] = outer * s, weights[1] = 1 + t * t * (1.25f * t - 2.25f);
    weights[3] = outer * t, weights[2] = 1 + s * s * (1.25f * s - 2.25f);
    return below - 1;
}

static int inside(int pixel) { return pixel < 0 ? 0 : pixel > 27 ? 27 : pixel; }

/* Fill `papers` with one less the ink of each view. The maps must not rotate. */
void crop(int images, const float (*inks)[28][28], const float (*maps)[2][3], float (*papers)[32][32]) {
    FOR(n, images) {
        Floats across[28][PARTS] = {0}, rows[28][PARTS] = {0};
        float weights[4];
        FOR(x, 32) {
            int first = cubic_taps(maps[n][0][0], maps[n][0][2], x, weights);
            FOR(k, 4) across[inside(first + k)][x / LANES][x % LANES] += weights[k];
        }
        FOR(part, PARTS) FOR(x, 28) UNROLLED(y, 28) rows[y][part] += inks[n][y][x] * across[x][part];
        FOR(y, 32) {
            int first = cubic_taps(maps[n][1][1], maps[n][1][2], y, weights);
            FOR(part, PARTS) {
                Floats ink = {0}, one = ink + 1.0f;
                UNROLLED(k, 4) ink += weights[k] * rows[inside(first + k)][part];
                Floats paper = (Floats)((Ints)(one - (Floats)((Ints)ink & (ink > 0))) & (ink < 1));
                __builtin_memcpy(&papers[n][y][part * LANES], &paper, sizeof paper);
            }
        }
    }
}
