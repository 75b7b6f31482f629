# Bash completion for kiln and kilnd. Commands, options and reductions come from their --help.
# shellcheck shell=bash

_kiln_help() {
    "$program" ${command:+"$command"} --help 2>/dev/null
}

# The first word of each line under the heading $1, or with a space as $2 all of them.
_kiln_listed() {
    _kiln_help | sed -n "/^$1/,/^\$/s/^  \\([a-z_$2]*\\).*/\\1/p"
}

_kiln_options() {
    _kiln_help | grep -E '^(Usage|  -)' | sed 's/\[-o /[--output /' | grep -oE -- '--[a-z][a-z-]*'
}

_kiln_takes_value() {
    [[ $1 == -o ]] || { [[ $1 == --[a-z]* && $1 != *=* ]] &&
        _kiln_help | grep -qE -- "$1( [A-Z]| +[0-9])"; }
}

_kiln_arrays() {
    "$program" ls ${socket:+--socket "$socket"} 2>/dev/null | awk -v at="$1" 'NR > 1 { print at $1 }'
}

# Each operator and its parameters; `make operator-listings` writes the lines.
_kiln_operators() {
    cat <<'OPERATORS'
add x= other=
vector_add x= other=
mul x= other=
mul2 x=
relu x=
leaky_relu x= negative_slope=
sigmoid x=
silu x=
gelu x= approximate=
swiglu x= other=
fused_activation x= gate= bias=
dropout x= keep= p=
half x=
quantize_global x=
dequantize_rowwise x= scale=
weight_dequant x= scale= block=
rope x= cos= sin=
mean x= dim=
mean_reduction x=
argmax x= dim=
softmax x= dim=
log_softmax x= dim=
layer_norm x= weight= bias= eps=
layernorm x= weight= bias= eps=
rms_norm x= weight= eps=
rmsnorm x= weight= eps=
add_rms_norm x= residual= weight= eps=
l2_norm x= eps=
batch_norm x= weight= bias= eps=
batch_normalization x= weight= bias= eps=
cross_entropy x= target=
kl_div x= target=
kl_divergence x= target=
flash_decode x= lse= lengths= block=
clone x=
matrix_copy x=
transpose x= dim0= dim1=
matrix_transpose x= dim0= dim1=
flip x= dim=
reverse_array x= dim=
interleave x= other=
matmul x= other= tf32=
matmul_fp32_fp16_fp8 x= other= tf32=
batched_matmul x= other= tf32=
streamk_matmul x= other= tf32=
matmul_int8 x= packed=
linear_attention query= key= value= eps= tf32=
linear_self_attention query= key= value= eps= tf32=
cumsum x= dim=
topk x= k=
top_k_selection x= k=
moe_topk_gating x= k=
sort x=
bitonic_sort x=
radix_sort x=
bincount x= bins=
histogramming x= bins=
histogram x= bins= range=
index_copy x= index= source=
destindex source1= source2= index= base1= base2=
max_pool2d x= kernel_size= stride= padding=
2d_max_pooling x= kernel_size= stride= padding=
gaussian_blur x= weight=
jacobi_stencil_2d x=
conv1d x= weight= bias= stride= padding= dilation= groups= tf32=
1d_conv x= weight= bias= stride= padding= dilation= groups= tf32=
conv2d x= weight= bias= stride= padding= dilation= groups= tf32=
2d_conv x= weight= bias= stride= padding= dilation= groups= tf32=
conv3d x= weight= bias= stride= padding= dilation= groups= tf32=
3d_conv x= weight= bias= stride= padding= dilation= groups= tf32=
scaled_dot_product_attention query= key= value= is_causal= scale= attn_mask=
flash_attention query= key= value= scale=
block_sparse_attention query= key= value= row_starts= columns= block= scale= is_causal=
OPERATORS
}

# Prints what the last word may become. Where nothing fits, Bash completes a file's name.
_kiln_candidates() {
    local binding=${word%"${word#*=}"}
    case $option:$word in
    --device:* | :--device=*)
        compgen -W 'cpu cuda:0' -P "$binding"
        [[ $program == *kilnd ]] || echo "${binding}auto"
        ;;
    --group:* | :--group=*) compgen -g -P "$binding" ;;
    *:@* | *=@*) _kiln_arrays "$binding@" ;;
    :-*) _kiln_options ;;
    :*)
        case $command:$operands in
        :*) _kiln_listed Commands '' ;;
        reduce:0) _kiln_listed 'OP is' ' ' | tr ' ' '\n' ;;
        get:0 | rm:*) _kiln_arrays '' ;;
        ops:0 | run:0) _kiln_operators | cut -d' ' -f1 ;;
        run:*) _kiln_operators | awk -v name="$first" '$1 == name { for (i = 2; i <= NF; i++) print $i }' ;;
        esac
        ;;
    esac
}

_kiln() {
    local program=${1/#\~\//$HOME/} line=${COMP_LINE:0:COMP_POINT}
    local command='' option='' socket='' first='' operands=0 word words candidate
    # Not COMP_WORDS, which is also split at = : and @.
    read -ra words <<<"${line% *}"
    for word in "${words[@]:1}"; do
        if [[ $option ]]; then
            [[ $option == --socket ]] && socket=$word
            option=
        elif [[ $word == --socket=* ]]; then
            socket=${word#*=}
        elif _kiln_takes_value "$word"; then
            option=$word
        elif [[ $word != --* && $command ]]; then
            ((operands++)) || first=$word
        elif [[ $word != -* && $program != *kilnd ]]; then
            command=$word
        fi
    done

    word=${line##* }
    COMPREPLY=()
    # Bash replaces only $2, the word's last piece.
    while IFS= read -r candidate; do
        [[ $candidate == "$word"* ]] && COMPREPLY+=("${candidate:${#word}-${#2}}")
    done < <(_kiln_candidates | sort -u)
    [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null
    return 0
}

complete -o default -F _kiln kiln kilnd
