#include "cpu/x86/x86.h"

/* For x <= 0. NaN stays NaN. */
ALWAYS_INLINE __m512 exp2_avx512(__m512 x)
{
    static const float polynomial[] = {EXP2_POLYNOMIAL};
    __mmask16 matters = _mm512_cmp_ps_mask(x, _mm512_set1_ps(EXP2_LOWEST), _CMP_NLT_UQ);
    __m512 whole = _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    __m512 rest = _mm512_sub_ps(x, whole), y = _mm512_set1_ps(polynomial[0]);
    UNROLL
    for (size_t i = 1; i < sizeof polynomial / sizeof *polynomial; i++)
        y = _mm512_fmadd_ps(y, rest, _mm512_set1_ps(polynomial[i]));
    return _mm512_maskz_scalef_ps(matters, y, whole);
}

static float softmax_avx512(Softmax *state, float *scores, int count, float scale)
{
    for (; count % 16; count++)
        scores[count] = -INFINITY;
    __m512 lanes = _mm512_set1_ps(-INFINITY), other = lanes, total = _mm512_setzero_ps();
    for (int i = 0; i < count; i += 16) {
        __m512 next = _mm512_max_ps(other, _mm512_loadu_ps(scores + i));
        other = lanes; /* two chains, to hide the latency */
        lanes = next;
    }
    float block = _mm512_reduce_max_ps(_mm512_max_ps(lanes, other)) * scale;
    float largest = block > state->largest ? block : state->largest;
    for (int i = 0; i < count; i += 16) {
        __m512 share =
            exp2_avx512(_mm512_fmsub_ps(_mm512_loadu_ps(scores + i), _mm512_set1_ps(scale), _mm512_set1_ps(largest)));
        _mm512_storeu_ps(scores + i, share);
        total = _mm512_add_ps(total, share);
    }
    return softmax_advance(state, largest, _mm512_reduce_add_ps(total));
}

void rows_init_avx512(Routines *routines)
{
    routines->softmax = softmax_avx512;
}
